# docker compose -f docker-compose.yml -f compose/gpu.yml up
# Trains the object detector on an NVIDIA GPU. It needs the NVIDIA Container Toolkit.
services:
  prepare-objects:
    build: { args: { TORCH_OPTION: "" } }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]
