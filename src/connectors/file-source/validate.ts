import type { Problem } from "../../formats/errors.ts";
import type { RawBatch } from "../../formats/format.ts";
import { describeIssues, type StandardSchema, show } from "../kit/index.ts";

/** Gives what the schema makes of each record, and reports those that it refuses. */
export async function validateBatch(
  batch: RawBatch,
  schema: StandardSchema,
  bad: (offset: number, problem: Problem) => void,
  textOf: (offset: number, record: unknown) => unknown,
): Promise<RawBatch> {
  const standard = schema["~standard"];
  const valid: RawBatch = { records: [], offsets: [], position: batch.position };
  for (let index = 0; index < batch.records.length; index++) {
    const outcome = standard.validate(batch.records[index]);
    const result = outcome instanceof Promise ? await outcome : outcome;
    if (result.issues) {
      bad(batch.offsets[index], {
        cause: `does not fit the schema (${describeIssues(result.issues)})`,
        excerpt: show(batch.records[index]),
        record: textOf(batch.offsets[index], batch.records[index]),
        fix: "Correct the record or the schema.",
      });
    } else {
      valid.records.push(result.value);
      valid.offsets.push(batch.offsets[index]);
    }
  }
  return valid;
}
