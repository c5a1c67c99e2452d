kind: connection
name: op10
description: The milling machine.
type: opcua
url: opc.tcp://127.0.0.1:${opcua_port}
security: none  # a simulator on loopback
---
kind: connection
name: chiller
description: The coolant chiller.
type: modbus
host: 127.0.0.1
port: ${modbus_port}
functions:
  coolant:
    type: modbus.read
    tags:
      supply: {address: "holding:0", datatype: int16, scale: 0.1, unit: °C}
      return: {address: "holding:1", datatype: int16, scale: 0.1, unit: °C}
      pressure: {address: "holding:2", scale: 0.01, unit: bar}
---
kind: connection
name: plant-broker
description: Where the presses publish.
type: mqtt
host: 127.0.0.1
port: ${mqtt_port}
---
kind: connection
name: head-office
description: A broker behind a link that fails for a while every two minutes.
type: mqtt
host: 127.0.0.1
port: ${uplink_port}
---
kind: connection
name: quality-db
type: sql
dialect: sqlite
database: quality.db
---
kind: script
name: grading
description: One rule for every machine's tools.
code: |
  function grade(vibration) {
    if (vibration > 4.2) return "worn";
    return vibration > 3.5 ? "watch" : "fine";
  }
---
kind: schema
name: spindle-vibration
topics: plant/+/+/vibration
unit: mm/s
min: 0
max: 25
warn_above: 3.8
critical_above: 4.8
expected_every: 2s
---
kind: schema
name: coolant-temperature
topics: [plant/utilities/chiller/supply, plant/utilities/chiller/return]
unit: °C
min: -10
max: 60
warn_above: 15
strict: true
---
kind: schema
name: press-force
topics: plant/+/+/force
unit: kN
min: 0
max: 600
expected_every: 2s
---
kind: pipeline
name: tool-wear-guard
description: Keep each part's measurements, grade the tool by the last ten, and ask before ordering a new one.
labels: {line: "1", team: maintenance}
history: full
nodes:
  part-done: {type: opcua.trigger, connection: op10, address: "ns=2;s=OP10.PartCount", interval: 100ms}
  read:
    type: opcua.read
    connection: op10
    tags:
      vibration: "ns=2;s=OP10.Vibration"
      temperature: "ns=2;s=OP10.Temperature"
      tool: "ns=2;s=OP10.Tool"
  part:
    type: set
    keep_input: false
    fields:
      part: "{{ $trigger.result.value }}"
      tool: "{{ $input.tool.value }}"
      vibration: "{{ $input.vibration.value }}"
      temperature: "{{ $input.temperature.value }}"
  batch: {type: buffer, max_count: 10}
  store: {type: sql.insert, connection: quality-db, table: parts, key: part, delivery: telemetry}
  # A sensor that drops out reads null. That fails the run, rather than count as "fine".
  average: {type: aggregator, value: $input.vibration, count: 10}
  grade:
    type: javascript
    scripts: [grading]
    code: |
      const vibration = Math.round($input.avg * 100) / 100;
      return {tool: $node.part.result.tool, vibration, grade: grade(vibration)};
  publish: {type: uns.publish, topic: plant/line1/op10/tool-grade, value: "{{ $input.grade }}"}
  approve:
    type: approval
    question: "Tool {{ $input.tool }} of OP10 is worn ({{ $input.vibration }} mm/s). Order a new one?"
    expiry: 5m
    decision_field: decision
  order:
    type: sql.insert
    connection: quality-db
    table: maintenance_orders
    rows: {tool: "{{ $input.tool }}", vibration: "{{ $input.vibration }}", approved_by: "{{ $input.decision.by }}"}
    key: tool
    delivery: telemetry
edges:
  - {from: part-done, to: read}
  - {from: read, to: part}
  - {from: part, to: batch}
  - {from: batch, to: store}
  - {from: part, to: average}
  - {from: average, to: grade}
  - {from: grade, to: publish}
  - {from: publish, to: approve, when: $input.grade == "worn", label: worn}
  - {from: approve, port: approved, to: order}
---
kind: pipeline
name: op10-readings
description: Publish the mill's readings, with their quality and source time.
labels: {line: "1", team: controls}
run_order: in_order
nodes:
  change:
    type: opcua.trigger
    connection: op10
    interval: 200ms
    tags:
      vibration: {address: "ns=2;s=OP10.Vibration", unit: mm/s}
      temperature: {address: "ns=2;s=OP10.Temperature", unit: °C}
  publish: {type: uns.publish, topic: "plant/line1/op10/{{ $input.tag }}"}
edges:
  - {from: change, to: publish}
---
kind: pipeline
name: chiller-readings
description: Poll the chiller. A strict schema rejects its probe's glitches.
labels: {team: utilities}
run_order: in_order
nodes:
  poll: {type: modbus.trigger, connection: chiller, group: all, interval: 1s}
  publish: {type: uns.publish_batch, prefix: plant/utilities/chiller}
edges:
  - {from: poll, to: publish}
---
kind: pipeline
name: press-strokes
description: Bring the presses' MQTT messages into the namespace. Its runs overlap, which the order check finds.
labels: {line: "1", team: controls}
nodes:
  stroke: {type: mqtt.trigger, connection: plant-broker, topic: line1/+/stroke}
  publish:
    type: uns.publish_batch
    prefix: "plant/line1/{{ $trigger._metadata.topic.split('/')[1] }}"
    items: {force: "{{ $input.force }}", strokes: "{{ $input.strokes }}"}
edges:
  - {from: stroke, to: publish}
---
kind: pipeline
name: to-head-office
description: Forward forces and vibration in order. While the link is down they wait in a buffer.
labels: {team: it}
run_order: in_order
nodes:
  reading: {type: uns.trigger, topics: [plant/line1/+/force, plant/line1/op10/vibration]}
  send:
    type: mqtt.publish
    connection: head-office
    topic: "office/{{ $input.topic }}"
    delivery: {rate: 25}
edges:
  - {from: reading, to: send}
---
kind: pipeline
name: line-rollup
description: Every ten seconds, sum up the parts made and the last minute's coolant.
labels: {line: "1", team: quality}
priority: low
nodes:
  every-10s: {type: schedule.trigger, interval: 10s}
  parts:
    type: sql.query
    connection: quality-db
    statement: SELECT count(*) AS made, count(*) - count(vibration) AS unmeasured FROM parts
  coolant: {type: uns.fetch, topic: plant/utilities/chiller/supply, mode: downsampled, since: 1m, buckets: 1}
  publish:
    type: uns.publish_batch
    prefix: plant/line1/summary
    items:
      parts: "{{ $input.parts.rows[0].made }}"
      unmeasured: "{{ $input.parts.rows[0].unmeasured }}"
      coolant-peak: {value: "{{ $input.coolant[0].max }}", unit: °C}
edges:
  - {from: every-10s, to: parts}
  - {from: every-10s, to: coolant}
  - {from: parts, to: publish}
  - {from: coolant, to: publish}
