"""What the PLC connectors share: tags, data types, block reads, and the nodes' behaviour."""
