// Tells the client's and the brokers' errors apart, and words them for users.
import { codeOf, type ErrorDetails, isMillraceError, MillraceError, messageOf } from "../kit/index.ts";

type Link = Error & { apiId?: string; canRetry?: boolean; errors?: unknown[] };

export const NO_ZSTD: ErrorDetails = {
  message: `Node ${process.versions.node} cannot read or write Kafka's zstd compression.`,
  fix: "Run Millrace on Node 22.15 or later, or use gzip, snappy or lz4.",
};

const PASSING = ["CONCURRENT_TRANSACTIONS", "BROKER_NOT_AVAILABLE", "UNKNOWN_TOPIC_OR_PARTITION"];
const SYSTEM_ERROR = /^E(CONN\w+|TIMEDOUT|PIPE|NOTFOUND|AI_AGAIN|HOST\w+|NET\w+|ADDRNOTAVAIL)$/;
/** From `fetch`, with which a codec may ask a registry. */
const FETCH_ERROR = /^UND_ERR_(SOCKET|\w+_TIMEOUT)$/;

/** The error, and each one that it wraps. */
function chainOf(error: unknown): Link[] {
  const chain: Link[] = [];
  for (let link = error; link instanceof Error && chain.length < 10; link = causeOf(link)) chain.push(link);
  return chain;
}

/** Where one partition fails a whole request, the others say only that they were left out. */
function causeOf({ errors, cause }: Link): unknown {
  return errors?.find((each) => (each as Link).apiId !== "OPERATION_NOT_ATTEMPTED") ?? errors?.[0] ?? cause;
}

/** The client wraps what a login's callbacks throw. */
function ownErrorIn(error: unknown): MillraceError | undefined {
  return chainOf(error).find((link): link is MillraceError => isMillraceError(link));
}

/** Kafka's name for what the broker answered, such as `OFFSET_OUT_OF_RANGE`. */
export function answerOf(error: unknown): string | undefined {
  return chainOf(error).at(-1)?.apiId;
}

export function isNetworkFailure(error: unknown): boolean {
  const root = chainOf(error).at(-1);
  if (root instanceof DOMException) return root.name === "TimeoutError";
  const code = codeOf(root) ?? "";
  return code === "PLT_KFK_NETWORK" || SYSTEM_ERROR.test(code) || FETCH_ERROR.test(code);
}

/** Whether the same request may work a moment later. */
export function mayPass(error: unknown): boolean {
  if (isMillraceError(error)) return false;
  const own = ownErrorIn(error);
  if (own) return own.retry === "always";
  const root = chainOf(error).at(-1);
  return root?.apiId ? root.canRetry === true || PASSING.includes(root.apiId) : isNetworkFailure(error);
}

export function isTooLarge(error: unknown): boolean {
  return ["MESSAGE_TOO_LARGE", "RECORD_LIST_TOO_LARGE"].includes(answerOf(error) ?? "");
}

export function assertReadable(what: string, format: number, newest: number): void {
  if (format <= newest) return;
  throw new MillraceError("FORMAT_TOO_NEW", {
    message: `${what} has format ${format}, but this release reads formats up to ${newest}.`,
    fix: "Use the release of Millrace that wrote it, or a later one.",
  });
}

/** `doing` completes "Could not …", and names the topic, group or transaction. */
export function explain(cause: unknown, doing: string, brokers: string, topicExisted = false): MillraceError {
  const own = ownErrorIn(cause);
  if (own) return own;
  const answer = answerOf(cause) ?? "";
  const root = chainOf(cause).at(-1) ?? cause;
  const error = (code: string, reason: string, fix: string, retry?: ErrorDetails["retry"]): MillraceError =>
    new MillraceError(code, { message: `Could not ${doing} on Kafka at ${brokers}: ${reason}.`, fix, retry, cause });
  const said = `${messageOf(root).replace(/\.$/, "")}${answer && ` (${answer})`}`;

  if (answer === "UNKNOWN_TOPIC_OR_PARTITION" && topicExisted)
    return error("KAFKA_NO_TOPIC", "the topic has disappeared", "If it was deleted, create it again.", "limited");
  if (answer === "UNKNOWN_TOPIC_OR_PARTITION")
    return error("KAFKA_NO_TOPIC", "the topic does not exist", "Correct its name, or create it.");
  if (answer.endsWith("AUTHORIZATION_FAILED"))
    return error("KAFKA_DENIED", `permission is denied (${answer})`, "Grant the permissions that docs/kafka.md lists.");
  if (answer.includes("SASL") || codeOf(root) === "PLT_KFK_AUTHENTICATION")
    return error("KAFKA_LOGIN", said, "Check the mechanism and the credentials in the sasl option.");
  if (isTooLarge(cause))
    return error(
      "RECORD_TOO_LARGE",
      `a single record is larger than the topic accepts (${answer})`,
      "Raise the topic's max.message.bytes, or write smaller records.",
    );
  if (answer === "INVALID_TRANSACTION_TIMEOUT")
    return error("KAFKA_REFUSED", said, "Lower transactionTimeout, or raise the brokers' transaction.max.timeout.ms.");
  if (answer === "UNKNOWN_MEMBER_ID")
    return error("KAFKA_REFUSED", "other consumers are using the group", "Give this source a group of its own.");
  if (["PRODUCER_FENCED", "INVALID_PRODUCER_EPOCH", "INVALID_TXN_STATE"].includes(answer))
    return error("KAFKA_FENCED", said, "If this repeats, raise transactionTimeout.", "limited");
  if (codeOf(root) === "PLT_KFK_UNSUPPORTED_COMPRESSION") return error("NOT_SUPPORTED", said, NO_ZSTD.fix as string);
  if (mayPass(cause))
    return error("KAFKA_UNAVAILABLE", said, "If Kafka is up, check the brokers, tls and sasl options.", "always");
  if (!answer && /TLS|SSL|CERT|SIGNATURE/i.test(`${codeOf(root)} ${said}`))
    return error("KAFKA_TLS", said, "Check the tls option. A private authority's certificate goes in tls.ca.");
  return error("KAFKA_REFUSED", said, "The broker's log may say more.", "limited");
}
