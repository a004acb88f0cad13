# docker compose -f docker-compose.yml -f compose/carla-server.yml up
# It needs an NVIDIA GPU and the NVIDIA Container Toolkit.
services:
  carla:
    image: carlasim/carla:0.9.16
    command: [bash, CarlaUE4.sh, -RenderOffScreen, -nosound, -quality-level=Epic]
    restart: on-failure
    ports: ["127.0.0.1:2000-2002:2000-2002"]
    # CARLA renders by Vulkan, whose driver file a device request alone does not mount.
    runtime: nvidia
    environment: { NVIDIA_VISIBLE_DEVICES: all, NVIDIA_DRIVER_CAPABILITIES: all }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]
