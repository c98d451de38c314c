export { kafkaSink } from "./sink.ts";
export { kafkaSource } from "./source.ts";
export type { KafkaCodec, KafkaConnection, KafkaRecord, KafkaSinkOptions, KafkaSourceOptions } from "./types.ts";
