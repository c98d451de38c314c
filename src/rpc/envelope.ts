// Encodes and checks the requests and replies of RPC.
import { type ErrorData, MillraceError } from "../base/errors.ts";

/** Errors quote names, and a reply has to fit in a frame. */
const MAX_NAME_LENGTH = 1024;

/** Names one term of one leader. Every call carries one. */
export interface LeaderSession {
  id: string;
  /** The term's number, which only grows from one term to the next. */
  epoch: number;
}

export interface Request {
  id: number;
  endpoint: string;
  method: string;
  session: LeaderSession;
  argument?: unknown;
}

export interface Reply {
  id: number;
  value?: unknown;
  error?: ErrorData;
}

export function encodeEnvelope(envelope: Request | Reply): Buffer {
  return Buffer.from(JSON.stringify(envelope));
}

export function decodeRequest(frame: Buffer): Request {
  const request = decode(frame) as Request;
  const { endpoint, method, session } = request;
  if (typeof endpoint !== "string" || typeof method !== "string") throw malformed("it names no method");
  if (endpoint.length > MAX_NAME_LENGTH || method.length > MAX_NAME_LENGTH) throw malformed("a name is too long");
  if (typeof session?.id !== "string" || !Number.isSafeInteger(session.epoch)) throw malformed("it has no session");
  return request;
}

export function decodeReply(frame: Buffer): Reply {
  const reply = decode(frame) as Reply;
  const { error } = reply;
  if (error !== undefined && (typeof error?.code !== "string" || typeof error.message !== "string")) {
    throw malformed("its error has no code");
  }
  return reply;
}

function decode(frame: Buffer): { id: number } {
  let envelope: { id: number } | null;
  try {
    envelope = JSON.parse(frame.toString());
  } catch {
    throw malformed("it is not JSON");
  }
  if (envelope === null || !Number.isSafeInteger(envelope.id)) throw malformed("it has no id");
  return envelope;
}

function malformed(cause: string): MillraceError {
  return new MillraceError("BAD_FRAME", { message: `An RPC message is damaged: ${cause}.`, retry: "always" });
}
