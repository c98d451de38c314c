// One file, so that all of these share one broker.
import { afterAll, beforeAll, describe } from "vitest";
import { startKafka } from "../services/kafka-server.ts";
import { describeWith } from "../services/programs.ts";
import { freePort } from "../support/processes.ts";
import { endTests } from "./ends.ts";
import { formatTests } from "./formats.ts";
import { jobTests } from "./jobs.ts";
import { logTests } from "./logs.ts";
import { oauthTests } from "./oauth.ts";
import { recoveryTests } from "./recovery.ts";
import { sinkTests } from "./sink.ts";
import { sourceTests } from "./source.ts";
import { kafka } from "./support.ts";
import { tableTests } from "./tables.ts";
import { upsertTests } from "./upserts.ts";

describeWith(["jdk", "kafka", "openssl", "postgres", "minio"], "Kafka", () => {
  beforeAll(async () => void Object.assign(kafka, await startKafka(freePort)));
  afterAll(() => kafka.stop?.());

  describe("source", sourceTests);
  describe("logs that change", logTests);
  describe("sink", sinkTests);
  describe("tables", tableTests);
  describe("tables with a key", upsertTests);
  describe("OAUTHBEARER", oauthTests);
  describe("Avro and Protobuf", formatTests);
  describe("recovery", recoveryTests);
  describe("jobs that end", endTests);
  describe("jobs", jobTests);
});
