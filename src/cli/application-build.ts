// Builds an application's job in a process of its own, so that its code never runs beside the JobManager's secrets.
import { fork } from "node:child_process";
import { fileURLToPath } from "node:url";
import { type ErrorData, fromErrorData, MillraceError } from "../base/errors.ts";
import { withoutSecrets } from "../config/secrets.ts";
import type { JobSpec } from "../protocol/job.ts";
import { killTree } from "../supervisor/process-tree.ts";

const MAIN = fileURLToPath(new URL("../cli/application-build-main.js", import.meta.url));

export interface BuildRequest extends Pick<JobSpec, "args" | "settings" | "from" | "dropState"> {
  jobFile: string;
}

export interface BuiltApplication {
  bundle: string;
  spec: JobSpec;
}

export type BuildReply = BuiltApplication | { error: ErrorData };

export function buildApplication(request: BuildRequest): Promise<BuiltApplication> {
  const child = fork(MAIN, [], { execArgv: [], env: withoutSecrets(process.env) });
  child.send(request);
  return new Promise((resolve, reject) => {
    child
      .on("error", reject)
      .on("exit", (code, signal) => reject(endedEarly(request.jobFile, signal ?? `code ${code}`)));
    child.once("message", (reply: BuildReply) => {
      if (child.exitCode === null && child.signalCode === null) killTree(child.pid as number);
      if ("error" in reply) reject(fromErrorData(reply.error));
      else resolve(reply);
    });
  });
}

function endedEarly(jobFile: string, how: string): MillraceError {
  return new MillraceError("USER_CODE", {
    message: `The process that evaluated ${jobFile} ended with ${how} before the job was built.`,
    fix: "Look for process.exit() or a crash in the job's code and its packages.",
  });
}
