// The entry point `millrace/testing`.
export { type CheckSinkOptions, checkSink } from "./check-sink.ts";
export { type CheckSourceOptions, checkSource } from "./check-source.ts";
export { advanceClock, checkpoint, crash, type Marker, watermark } from "./markers.ts";
export { type RunOptions, type RunResult, runJob } from "./run-job.ts";
