// Turns the errors of the client, the server and poolers into ours, and decides which ones a job waits out.
import { codeOf, isMillraceError, MillraceError, messageOf, printable, show } from "../kit/index.ts";

const MAX_REASON_LENGTH = 500;

// Lost connections, shutdowns, a full disk or too many clients, and a primary that has become a standby.
const OUTAGE =
  /^(08(?!P01)...|53...|57P0[1235]|25006|25P03|E(CONN|HOST|NET)[A-Z]+|ETIMEDOUT|EPIPE|EAI_AGAIN|ENOTFOUND)$/;
// The client gives these no code.
const LOST =
  /Connection terminated|timeout expired|timeout exceeded|not queryable|connect ENOENT|error establishing an SSL/;

const CERTIFICATE = /CERT|^UNABLE_TO_|^INVALID_(CA|PURPOSE)$/;
const HANDSHAKE = /^(ERR_(O?SSL|TLS)_|EPROTO$)/;

/** PgBouncer gives this one state to all errors of its own. Those not listed here mean that it has no server for now. */
const POOLER_STATE = "08P01";
const POOLER_REFUSALS: [message: RegExp, sqlState: string][] = [
  [/(SSL|TLS) required/i, "28000"],
  [/authentication failed|auth failed|login rejected|no such user|not allowed$|wrong password type/i, "28P01"],
  [/no such database|database ".*" does not exist/i, "3D000"],
  [/unsupported|statement pooling|bad packet/i, "0A000"],
];

const KINDS: [sqlState: RegExp, code: string, fix: string][] = [
  [/^28/, "POSTGRES_LOGIN", "Check the user and the password in url, and the server's pg_hba.conf."],
  [/^42501/, "POSTGRES_DENIED", "Grant that to the user in url."],
  [/^(3D000|3F000|42P01|42703)/, "POSTGRES_NOT_FOUND", "Create it, or correct the name."],
  [/^42P10/, "POSTGRES_NO_KEY", "Create a unique index on exactly the columns of key."],
  [/^(2[23]|428C9)/, "BAD_RECORD", "Correct the record in an earlier step, or change the table."],
];

/** Keeps no `cause`, as the client's errors may hold the URL. */
export function explain(error: unknown, place: string): MillraceError {
  if (isMillraceError(error)) return error;
  const state = stateOf(error);
  const detail = (error as { detail?: string } | undefined)?.detail;
  const reason = printable(`${messageOf(error)}${detail ? `. ${detail}` : ""}`.slice(0, MAX_REASON_LENGTH));
  if (OUTAGE.test(state) || (!/^\d/.test(state) && LOST.test(reason))) {
    return new MillraceError("POSTGRES_UNAVAILABLE", {
      message: `${place} is unavailable: ${reason}`,
      fix: "A job waits for it, and a query must be run again. Check that the server runs, and the host and port in url.",
      retry: "always",
    });
  }
  const message = `${place}: ${reason}`;
  if (failsToEncrypt(error) || isUnreadableFile(error))
    return new MillraceError("POSTGRES_TLS", { message, fix: tlsFixOf(error) });
  const kind = KINDS.find(([sqlState]) => sqlState.test(reason.startsWith("SASL") ? "28P01" : state));
  if (kind) return new MillraceError(kind[1], { message, fix: kind[2] });
  return new MillraceError("POSTGRES_FAILED", { message, fix: "See the server's log.", retry: "limited" });
}

function stateOf(error: unknown): string {
  const state = codeOf(error) ?? "";
  // The server itself names the routine that failed, and means a real breach of its protocol.
  if (state !== POOLER_STATE || (error as { routine?: string }).routine) return state;
  return POOLER_REFUSALS.find(([message]) => message.test(messageOf(error)))?.[1] ?? "08006";
}

export function lacksTls(error: unknown): boolean {
  return messageOf(error) === "The server does not support SSL connections";
}

/** As when `pg_hba.conf` has no line for this user with this encryption, or with none. */
export function refusesEncryption(error: unknown): boolean {
  return stateOf(error) === "28000";
}

export function failsToEncrypt(error: unknown): boolean {
  const code = codeOf(error) ?? "";
  return lacksTls(error) || CERTIFICATE.test(code) || HANDSHAKE.test(code);
}

/** The client opens no files but those of its certificates. */
function isUnreadableFile(error: unknown): boolean {
  return (error as { syscall?: string } | undefined)?.syscall === "open" || codeOf(error) === "EISDIR";
}

function tlsFixOf(error: unknown): string {
  if (lacksTls(error)) return "Turn on ssl on the server. To connect without encryption, put sslmode=prefer in url.";
  if (isUnreadableFile(error)) return "Correct sslrootcert, sslcert or sslkey in url. Every worker needs the files.";
  return "Add sslrootcert=FILE to url, with the authority of the server's certificate, and use a host that the certificate names. To encrypt without checking the server, put sslmode=no-verify in url.";
}

export function badRecord(table: string, record: unknown, problem: string): MillraceError {
  return new MillraceError("BAD_RECORD", {
    message: `The record ${show(record)} does not fit table ${table}: ${problem}`,
    fix: "Correct the record or leave it out in an earlier step, or change the table.",
  });
}
