"""Apache Kafka, and the brokers that speak its protocol."""
