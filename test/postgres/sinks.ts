// Drives sinks by hand, as an attempt of a job would.
import { expect } from "vitest";

/** The context of one attempt's first subtask. */
export function attemptOf(runId: string, attempt = 1.8e12) {
  return { id: "out", runId, attempt, subtask: 0, signal: new AbortController().signal, warn: () => {} };
}

export const context = attemptOf("run");

export async function stage(sink, records, own = context) {
  const writer = await sink.open(own);
  try {
    await writer.write(records);
    return await writer.flush?.();
  } finally {
    await writer.close?.();
  }
}

export async function write(sink, records, own = context) {
  const pending = await stage(sink, records, own);
  await sink.commit?.(pending, own);
  return pending;
}

export const refusal = (code, text) => ({ code, message: expect.stringContaining(text) });
