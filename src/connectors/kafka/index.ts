export type { Codec as KafkaCodec } from "../../formats/message.ts";
export { kafkaSink } from "./sink.ts";
export { kafkaSource } from "./source.ts";
export type { KafkaConnection, KafkaRecord, KafkaSinkOptions, KafkaSourceOptions } from "./types.ts";
