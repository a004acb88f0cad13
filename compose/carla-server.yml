# docker compose -f docker-compose.yml -f compose/carla-server.yml up
# It needs an NVIDIA GPU and the NVIDIA Container Toolkit.
services:
  carla:
    image: carlasim/carla:0.9.16
    command: [bash, CarlaUE4.sh, -RenderOffScreen, -nosound, -quality-level=Epic]
    restart: unless-stopped
    ports: ["127.0.0.1:2000-2002:2000-2002"]
    environment: { NVIDIA_DRIVER_CAPABILITIES: all }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]
