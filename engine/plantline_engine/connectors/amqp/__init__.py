"""AMQP 1.0, as RabbitMQ 4, ActiveMQ Artemis, Azure Service Bus and others speak it."""
