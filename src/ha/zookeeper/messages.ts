// The requests that we send and the replies to them, as pure functions. Their layouts are in zookeeper.jute.
import { DamagedReply, Reader, Writer } from "./jute.ts";

const OPCODE = {
  create: 1,
  delete: 2,
  exists: 3,
  getData: 4,
  setData: 5,
  getChildren: 8,
  sync: 9,
  ping: 11,
  check: 13,
  multi: 14,
  removeWatches: 18,
  auth: 100,
  closeSession: -11,
  error: -1,
} as const;

export const CODE = {
  ok: 0,
  runtimeInconsistency: -2,
  noNode: -101,
  noAuth: -102,
  badVersion: -103,
  nodeExists: -110,
  notEmpty: -111,
  sessionExpired: -112,
  invalidAcl: -114,
  authFailed: -115,
  sessionMoved: -118,
  authRequired: -124,
  quotaExceeded: -125,
  throttled: -127,
} as const;

/** Ids that belong to no numbered request. */
const XID = { event: -1, ping: -2, auth: -4 } as const;

export const ANY_VERSION = -1;
const ALL_PERMISSIONS = 31;
const DATA_WATCHES = 2;

export type Acl = "open" | "creator";

export type Change =
  | { kind: "create"; path: string; data: string; acl: Acl; ephemeral: boolean }
  | { kind: "setData"; path: string; data: string; version: number }
  | { kind: "delete" | "check"; path: string; version: number };

/** The first change of a multi that could not be made. */
export interface Refusal {
  index: number;
  code: number;
}

export interface NodeData {
  data: string;
  version: number;
}

export interface Request<T> {
  opcode: number;
  /** The node's path, for error messages. */
  path: string;
  write?(writer: Writer): void;
  read(reader: Reader): T;
}

export interface SessionTicket {
  /** The session's id. 0 asks for a new session. */
  id: bigint;
  password: Buffer;
  /** The session timeout. In a reply, 0 says that the session has expired. */
  timeoutMs: number;
}

export type Reply<T> =
  | { kind: "event"; path: string }
  | { kind: "pong" }
  | { kind: "auth"; code: number }
  | { kind: "answer"; zxid: bigint; code: number; value: T | undefined };

export function encodeConnect({ id, password, timeoutMs }: SessionTicket, lastZxid: bigint): Buffer {
  // The last field declines a read-only server, which is one that has lost its quorum.
  return new Writer().int(0).long(lastZxid).int(timeoutMs).long(id).bytes(password).flag(false).frame();
}

export function decodeConnect(frame: Buffer): SessionTicket {
  const reader = new Reader(frame);
  const protocol = reader.int();
  if (protocol !== 0) throw new DamagedReply(`protocol version ${protocol}`);
  return { timeoutMs: Math.max(0, reader.int()), id: reader.long(), password: Buffer.from(reader.bytes()) };
}

export function encodeAuth(credentials: string): Buffer {
  return new Writer().int(XID.auth).int(OPCODE.auth).int(0).text("digest").text(credentials).frame();
}

export const PING: Buffer = new Writer().int(XID.ping).int(OPCODE.ping).frame();

export function encodeRequest(xid: number, request: Request<unknown>): Buffer {
  const writer = new Writer().int(xid).int(request.opcode);
  request.write?.(writer);
  return writer.frame();
}

/** A server answers in order, so a numbered reply has to be for the `oldest` open request. */
export function decodeReply<T>(frame: Buffer, oldest: { xid: number; request: Request<T> } | undefined): Reply<T> {
  const reader = new Reader(frame);
  const [xid, zxid, code] = [reader.int(), reader.long(), reader.int()];
  if (xid === XID.ping) return { kind: "pong" };
  if (xid === XID.auth) return { kind: "auth", code };
  if (xid === XID.event) {
    reader.skip(8); // The kind of event, and the state of the session.
    return { kind: "event", path: reader.text() };
  }
  if (xid !== oldest?.xid) throw new DamagedReply(`an answer to request ${xid}, which was not due`);
  return { kind: "answer", zxid, code, value: code === CODE.ok ? oldest.request.read(reader) : undefined };
}

export function getData(path: string): Request<NodeData> {
  return {
    opcode: OPCODE.getData,
    path,
    write: (writer) => writer.text(path).flag(false),
    read: (reader) => ({ data: reader.text(), version: readVersion(reader) }),
  };
}

/**
 * Asks whether a node exists. The watch is set whether or not the node exists. It fires once, and ends with the
 * connection.
 */
export function exists(path: string, { watch }: { watch: boolean }): Request<number> {
  return { opcode: OPCODE.exists, path, write: (writer) => writer.text(path).flag(watch), read: readVersion };
}

export function removeWatch(path: string): Request<true> {
  return {
    opcode: OPCODE.removeWatches,
    path,
    write: (writer) => writer.text(path).int(DATA_WATCHES),
    read: () => true,
  };
}

export function getChildren(path: string): Request<string[]> {
  return {
    opcode: OPCODE.getChildren,
    path,
    write: (writer) => writer.text(path).flag(false),
    read: (reader) => reader.texts(),
  };
}

/** Holds back the requests behind it until this server has caught up with the ensemble's leader. */
export function sync(path: string): Request<string> {
  return { opcode: OPCODE.sync, path, write: (writer) => writer.text(path), read: (reader) => reader.text() };
}

export const CLOSE_SESSION: Request<true> = { opcode: OPCODE.closeSession, path: "/", read: () => true };

/** Makes all changes or none. Even a multi of checks alone is put to the quorum. */
export function multi(changes: readonly Change[]): Request<Refusal | "done"> {
  return {
    opcode: OPCODE.multi,
    path: changes[0].path,
    write(writer) {
      for (const change of changes) writeChange(writer.int(OPCODE[change.kind]).flag(false).int(-1), change);
      writer.int(-1).flag(true).int(-1);
    },
    read: (reader) => readMulti(reader, changes),
  };
}

function writeChange(writer: Writer, change: Change): void {
  writer.text(change.path);
  if ("data" in change) writer.text(change.data);
  if (change.kind !== "create") {
    writer.int(change.version);
    return;
  }
  // The server replaces `auth` by the identities that this connection has proved.
  const [scheme, id] = change.acl === "creator" ? ["auth", ""] : ["world", "anyone"];
  writer.int(1).int(ALL_PERMISSIONS).text(scheme).text(id);
  writer.int(change.ephemeral ? 1 : 0);
}

function readMulti(reader: Reader, changes: readonly Change[]): Refusal | "done" {
  let refusal: Refusal | undefined;
  let undone = false;
  for (const [index, { kind }] of changes.entries()) {
    const [opcode, last] = [reader.int(), reader.flag(), reader.int()];
    if (last) throw new DamagedReply(`${index} results for ${changes.length} changes`);
    if (opcode === OPCODE.error) {
      // After a failure every result is an error: 0 ahead of the culprit, and a placeholder behind it.
      const code = reader.int();
      undone = true;
      if (code !== CODE.ok) refusal ??= { index, code };
    } else if (opcode !== OPCODE[kind]) throw new DamagedReply(`a result of type ${opcode} for a ${kind}`);
    else if (kind === "create") reader.bytes();
    else if (kind === "setData") readVersion(reader);
  }
  const [, last] = [reader.int(), reader.flag(), reader.int()];
  if (!last) throw new DamagedReply(`more than ${changes.length} results`);
  if (undone && !refusal) throw new DamagedReply("a failure without a cause");
  return refusal ?? "done";
}

/** The one field of a Stat that we use. */
function readVersion(reader: Reader): number {
  reader.skip(32);
  const version = reader.int();
  reader.skip(32);
  return version;
}
