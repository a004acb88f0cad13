# docker compose -f docker-compose.yml -f compose/embedded.yml up
x-unprepared: &unprepared
  depends_on:
    prepare: { condition: service_completed_successfully, required: false }

services:
  prepare: { profiles: [unused] }
  prepare-objects: { profiles: [unused] }
  bridge: { <<: *unprepared, network_mode: none }
  controller: *unprepared
  scene-monitor: *unprepared
  steering-monitor: *unprepared
  object-checker: *unprepared
  supervisor: *unprepared

configs:
  settings: { file: ./compose/embedded.toml }
