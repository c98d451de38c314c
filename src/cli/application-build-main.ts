// The entry point of the process that `buildApplication` forks.
import { toErrorData } from "../base/errors.ts";
import { assertSubmittable, JobBundle } from "../client/job-bundle.ts";
import type { BuildReply, BuildRequest } from "./application-build.ts";
import { warn } from "./terminal.ts";

// `process.send` is taken away, so that a library that looks for a parent process does not talk to the JobManager.
const send: (reply: BuildReply) => void = (process.send as NonNullable<typeof process.send>).bind(process);
process.send = undefined;

process.on("disconnect", () => process.exit());
process.once("message", async (request: BuildRequest) => {
  try {
    const bundle = await JobBundle.of(request.jobFile, warn);
    send({ bundle: bundle.text, spec: assertSubmittable(await bundle.spec(request.args, request.settings, request)) });
  } catch (error) {
    send({ error: toErrorData(error) });
  }
});
