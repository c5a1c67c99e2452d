kind: connection
name: plant-broker
type: mqtt
host: 127.0.0.1
port: ${mqtt_port}
---
kind: pipeline
name: tool-wear-guard
description: Grade each stroke by its vibration, and raise an alert for a worn tool.
labels: {line: "1", team: maintenance}
history: full
nodes:
  stroke: {type: mqtt.trigger, connection: plant-broker, topic: plant/line1/+/stroke}
  # A sensor that drops out sends null. That fails the run, rather than read as "fine".
  is-worn: {type: condition, test: "$input.vibration > 4.5"}
  worn: {type: set, fields: {grade: worn}}
  fine: {type: set, fields: {grade: fine}}
  publish: {type: mqtt.publish, connection: plant-broker, topic: "grades/{{ $input.press }}"}
edges:
  - {from: stroke, to: is-worn}
  - {from: is-worn, port: "true", to: worn}
  - {from: is-worn, port: "false", to: fine}
  - {from: worn, to: publish}
  - {from: fine, to: publish}
---
kind: pipeline
name: fahrenheit
description: Republish each press temperature in Fahrenheit, in arrival order.
labels: {line: "1", team: quality}
run_order: in_order
nodes:
  stroke: {type: mqtt.trigger, connection: plant-broker, topic: plant/line1/+/stroke}
  convert:
    type: set
    keep_input: false
    fields: {fahrenheit: "{{ Math.round($input.temperature * 9 / 5 + 32) }}"}
  publish: {type: mqtt.publish, connection: plant-broker, topic: "out/{{ $trigger.result.press }}"}
edges:
  - {from: stroke, to: convert}
  - {from: convert, to: publish}
