# BUNDLE=./my-bundle docker compose -f docker-compose.yml -f compose/external.yml up
# Your agent's guard connects to tcp://127.0.0.1:5558, where the bridge listens on the host's own network.
x-mounted: &mounted
  depends_on:
    prepare: { condition: service_completed_successfully, required: false }
  volumes: &mounts
    - type: bind
      source: ${BUNDLE:?name the bundle of your camera}
      target: /mounted/bundle
      read_only: true
      bind: { create_host_path: false }

services:
  prepare: { profiles: [unused] }
  prepare-objects: { profiles: [unused] }
  controller: { profiles: [unused] }
  bridge: *mounted
  scene-monitor: *mounted
  steering-monitor: *mounted
  object-checker: *mounted
  supervisor: *mounted
  health: { volumes: *mounts }
  dashboard: { volumes: *mounts }

configs:
  settings: { file: ./compose/external.toml }
