import type { FastifyInstance, FastifyReply } from "fastify";
import { z } from "zod";
import { MillraceError, toErrorData } from "../../base/errors.ts";
import { systemRandom } from "../../base/random.ts";
import type { Config } from "../../config/config.ts";
import type { JobManager } from "../../jobmanager/job-manager.ts";
import { cannotDrain } from "../../protocol/job.ts";
import { noLeader } from "../errors.ts";
import { leadershipOf } from "../leadership.ts";
import { hexId, jobParameters, parse } from "../schemas.ts";

/** Flink's client waits ever longer between polls, so a savepoint that is nearly written is worth a moment. */
const POLL_WAIT_MS = 1_000;

// Flink's clients send null for what they leave out.
const directory = z.string().min(1).max(4096).nullish();
const common = { triggerId: hexId.nullish(), formatType: z.enum(["CANONICAL", "NATIVE"]).nullish() };
const savepointRequest = z.object({ ...common, "target-directory": directory, "cancel-job": z.boolean().nullish() });
const stopRequest = z.object({ ...common, targetDirectory: directory, drain: z.boolean().nullish() });
const triggerParameters = z.object({ jobId: hexId, triggerId: hexId });

interface Trigger {
  triggerId?: string | null;
  target?: string | null;
  stop: boolean;
}

export function addSavepointRoutes(app: FastifyInstance, manager: JobManager, config: Config): void {
  const trigger = async (params: unknown, reply: FastifyReply, wanted: Trigger): Promise<object> => {
    const { jobId } = parse(jobParameters, params);
    const triggerId = wanted.triggerId ?? systemRandom.id();
    const target = wanted.target ?? config.get("execution.checkpointing.savepoint-dir");
    if (target === undefined) throw noTarget();
    await leadershipOf(manager, reply).dispatcher.savepoint(jobId, { triggerId, directory: target, stop: wanted.stop });
    reply.code(202);
    return { "request-id": triggerId };
  };

  app.post("/jobs/:jobId/savepoints", async ({ params, body = {} }, reply) => {
    const { triggerId, "target-directory": target, "cancel-job": stop } = parse(savepointRequest, body);
    return trigger(params, reply, { triggerId, target, stop: stop === true });
  });

  app.post("/jobs/:jobId/stop", async ({ params, body = {} }, reply) => {
    const { triggerId, targetDirectory: target, drain } = parse(stopRequest, body);
    if (drain) throw cannotDrain("--drain");
    return trigger(params, reply, { triggerId, target, stop: true });
  });

  app.get("/jobs/:jobId/savepoints/:triggerId", async ({ params }, reply) => {
    const { jobId, triggerId } = parse(triggerParameters, params);
    const { dispatcher, term } = leadershipOf(manager, reply);
    if (!dispatcher.triggers.has(jobId, triggerId)) throw unknownTrigger(triggerId);
    const location = await dispatcher.triggers.pathOf(jobId, triggerId, POLL_WAIT_MS).catch((error: unknown) => {
      throw term.scope.closed ? noLeader() : savepointFailed(error);
    });
    return location === undefined
      ? { status: { id: "IN_PROGRESS" }, operation: null }
      : { status: { id: "COMPLETED" }, operation: { location } };
  });
}

/** An HTTP error, as Flink's own way to tell of it is a Java object. Never a 503, which the client would poll again. */
function savepointFailed(error: unknown): MillraceError {
  const { message, fix } = toErrorData(error);
  return new MillraceError("SAVEPOINT_FAILED", { message: `The savepoint was not taken. ${message}`, fix });
}

function unknownTrigger(triggerId: string): MillraceError {
  return new MillraceError("TRIGGER_NOT_FOUND", {
    message: `This leader was not asked for a savepoint of this job with the id ${triggerId}.`,
    fix: "If the leader has changed, ask for the savepoint again.",
  });
}

function noTarget(): MillraceError {
  return new MillraceError("BAD_REQUEST", {
    message: "The request names no folder for the savepoint.",
    fix: "Give one, or set execution.checkpointing.savepoint-dir on the JobManagers.",
  });
}
