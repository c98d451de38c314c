// Reads Avro whose schemas are in a schema registry, and writes the large orders to another topic as JSON.
//   npm install avsc
//   millrace run examples/kafka-avro.ts --arg brokers=localhost:9092 --arg registry=http://localhost:8085
import { defineJob } from "millrace";
import { avroConfluent, kafkaSink, kafkaSource } from "millrace/kafka";

type Order = { id: string; amount: number };

export default defineJob("kafka-avro", (job) => {
  const { brokers, registry } = job.args;
  job
    .read("orders", kafkaSource({ brokers, topics: "orders", format: avroConfluent<Order>({ url: registry }) }))
    .map(({ value }) => value)
    .filter((order) => order.amount >= 100)
    .write("large", kafkaSink<Order>({ brokers, topic: "large-orders", key: (order) => order.id }));
});
