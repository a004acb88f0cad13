# One container per service. They meet over ipc:// on the `bus` volume, so most have no network at all.
name: drivewatch

x-container: &container
  build: { context: ., target: runtime }
  pull_policy: build  # every `up` builds, so it runs the checkout's code
  init: true
  configs: [{ source: settings, target: /settings.toml }]
  volumes: ["bus:/bus", "data:/data"]
  environment:
    DRIVEWATCH_CONFIG: /settings.toml
    CARLA_HOST: ${CARLA_HOST:-127.0.0.1,host.docker.internal}
    CARLA_PORT: ${CARLA_PORT:-2000}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# A service that is turned off, or has nothing to wait for, ends with status 0. It then stays down, also after a reboot.
x-service: &service
  <<: *container
  restart: on-failure
  depends_on:
    proxy: { condition: service_started }

x-prepared: &prepared
  depends_on:
    proxy: { condition: service_started }
    prepare: { condition: service_completed_successfully }

# Niceness counts for nothing between containers.
x-background-shares: &background 256

x-health: &health
  interval: 15s
  timeout: 10s
  start_period: 30s

services:
  # Collects and fits a bundle for this CARLA, the first time.
  prepare:
    <<: *container
    build: { context: ., target: train }
    command: [prepare]
    network_mode: host
    stop_grace_period: 20s
    depends_on: [health, gateway, dashboard]  # they show what it is doing

  # Adds the object detector, while the rest is already running. It downloads a pretrained backbone.
  prepare-objects:
    <<: *container
    build: { context: ., target: train }
    command: [prepare, --objects]
    cpu_shares: *background
    depends_on:
      prepare: { condition: service_completed_successfully }

  proxy:
    <<: *container
    restart: on-failure
    command: [run, proxy]
    network_mode: none
    healthcheck: { <<: *health, test: [CMD, drivewatch, check, proxy] }

  # On the host's network, so that it reaches a CARLA that listens on loopback alone. It listens on no port itself.
  bridge:
    <<: [*prepared, *service]
    command: [run, bridge]
    network_mode: host
    stop_grace_period: 20s
    healthcheck: { <<: *health, test: [CMD, drivewatch, check, bridge] }

  controller:
    <<: [*prepared, *service]
    command: [run, controller]
    network_mode: none
    healthcheck: { <<: *health, test: [CMD, drivewatch, check, controller] }

  scene-monitor:
    <<: [*prepared, *service]
    command: [run, scene-monitor]
    network_mode: none
    healthcheck: { <<: *health, test: [CMD, drivewatch, check, scene-monitor] }

  steering-monitor:
    <<: [*prepared, *service]
    command: [run, steering-monitor]
    network_mode: none
    healthcheck: { <<: *health, test: [CMD, drivewatch, check, steering-monitor] }

  object-checker:
    <<: [*prepared, *service]
    command: [run, object-checker]
    cpu_shares: *background
    network_mode: none
    healthcheck: { <<: *health, test: [CMD, drivewatch, check, object-checker] }

  supervisor:
    <<: [*prepared, *service]
    command: [run, supervisor]
    network_mode: none
    healthcheck: { <<: *health, test: [CMD, drivewatch, check, supervisor] }

  health:
    <<: *service
    command: [run, health]
    network_mode: none
    healthcheck: { <<: *health, test: [CMD, drivewatch, check, health] }

  gateway:
    <<: *service
    command: [run, gateway]
    ports: ["127.0.0.1:5556:5556"]
    healthcheck: { <<: *health, test: [CMD, drivewatch, check, gateway] }

  dashboard:
    <<: *service
    command: [run, dashboard]
    cpu_shares: *background
    ports: ["127.0.0.1:5557:5557"]
    healthcheck: { <<: *health, test: [CMD, drivewatch, check, dashboard] }

configs:
  settings: { file: ./compose/carla.toml }

volumes:
  bus:
  data:
