export { type AvroConfluentOptions, type AvroOptions, avro, avroConfluent } from "../../formats/avro/avro.ts";
export { type ProtobufOptions, protobuf } from "../../formats/protobuf/protobuf.ts";
export type { SchemaFormat } from "../../formats/schema-format.ts";
export { kafkaSink } from "./sink.ts";
export { kafkaSource } from "./source.ts";
export type { KafkaCodec, KafkaConnection, KafkaRecord, KafkaSinkOptions, KafkaSourceOptions } from "./types.ts";
