# DRIVE=./friday.mp4 BUNDLE=./my-bundle docker compose -f docker-compose.yml -f compose/replay.yml up
x-mounted: &mounted
  depends_on:
    prepare: { condition: service_completed_successfully, required: false }
  volumes: &mounts
    - { type: bind, source: "${DRIVE:?name the drive to replay}", target: /mounted/drive, read_only: true }
    - { type: bind, source: "${BUNDLE:-./configs/bundle}", target: /mounted/bundle, read_only: true }

services:
  prepare: { profiles: [unused] }
  prepare-objects: { profiles: [unused] }
  controller: { profiles: [unused] }
  supervisor: { profiles: [unused] }
  scene-monitor: *mounted
  steering-monitor: *mounted
  object-checker: *mounted
  health: { volumes: *mounts }
  dashboard: { volumes: *mounts }
  # A drive plays once, so it waits until those who judge it are listening.
  bridge:
    <<: *mounted
    network_mode: none
    depends_on:
      prepare: { condition: service_completed_successfully, required: false }
      scene-monitor: { condition: service_healthy }
      gateway: { condition: service_healthy }

configs:
  settings: { file: ./compose/replay.toml }
