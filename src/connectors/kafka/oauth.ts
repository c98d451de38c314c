// SASL's OAUTHBEARER: tokens from a job's callback, or from an OAuth 2 token endpoint.
import { isMillraceError, MillraceError, messageOf, revealSecrets } from "../kit/index.ts";
import { isNetworkFailure } from "./errors.ts";
import type { KafkaOAuth } from "./types.ts";

/** OAuth 2's grant for client credentials. Any text in it may hold a secret. */
export interface OAuthClient {
  url: string;
  /** Called at each request, so that a secret's new value counts. */
  login(): { clientId: string; clientSecret: string; scope?: string };
}

const TIMEOUT_MS = 10_000;
/** RFC 6750's form of a token. Anything else could end the field that holds it. */
const TOKEN = /^[\w.~+/-]+=*$/;

/** The client's options. It asks for a token at each login, and logs in again before the broker's session ends. */
export function oauthOptions({ mechanism, token, extensions = {} }: KafkaOAuth): object {
  return {
    mechanism,
    token: () => checkedToken(token),
    oauthBearerExtensions: Object.fromEntries(
      Object.entries(extensions).map(([name, value]) => [name, revealSecrets(value)]),
    ),
    // A broker refuses a token with an answer that has no error code, only a text.
    authBytesValidator(answer: Buffer, done: (error: Error | null, answer?: Buffer) => void): void {
      if (answer.length === 0) done(null, answer);
      else {
        const fix = "Check the token's issuer, audience, scope and expiry.";
        done(loginError(`Kafka refused the OAUTHBEARER token: ${answer.toString().slice(0, 200)}.`, fix));
      }
    },
  };
}

async function checkedToken(token: KafkaOAuth["token"]): Promise<string> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    const error = new DOMException(`no answer within ${TIMEOUT_MS / 1000} s`, "TimeoutError");
    timer = setTimeout(reject, TIMEOUT_MS, error).unref();
  });
  try {
    const given: unknown = await Promise.race([token(), late]);
    const text = typeof given === "string" ? revealSecrets(given) : "";
    if (TOKEN.test(text)) return text;
    throw loginError("The token function of sasl gave no token.", 'Return the access token as text, without "Bearer".');
  } catch (cause) {
    if (isMillraceError(cause)) throw cause;
    throw new MillraceError("KAFKA_LOGIN", {
      message: `Could not get a token for Kafka: ${messageOf(cause)}.`,
      fix: "Check the service that issues the tokens.",
      retry: isNetworkFailure(cause) ? "always" : "limited",
      cause,
    });
  } finally {
    clearTimeout(timer);
  }
}

/** All connections share a token for the first half of its life, so none logs in with one that is about to expire. */
export function tokensFrom(client: OAuthClient): KafkaOAuth["token"] {
  let latest: { token: Promise<string>; untilMs: number } | undefined;
  return () => {
    const askedMs = performance.now();
    if (latest && askedMs < latest.untilMs) return latest.token;
    const asked = {
      untilMs: askedMs + TIMEOUT_MS,
      token: requestToken(client).then(
        ({ token, lifeMs }): string => {
          asked.untilMs = askedMs + lifeMs / 2;
          return token;
        },
        (error): never => {
          asked.untilMs = 0;
          throw error;
        },
      ),
    };
    latest = asked;
    return asked.token;
  };
}

async function requestToken({ url, login }: OAuthClient): Promise<{ token: string; lifeMs: number }> {
  const { clientId, clientSecret, scope } = login();
  const address = revealSecrets(url);
  if (!isTokenUrl(address))
    throw loginError("The token endpoint's URL is not valid.", "Give an https:// URL without a password.");
  const response = await fetch(address, {
    method: "POST",
    headers: {
      accept: "application/json",
      authorization: `Basic ${Buffer.from(`${clientId}:${clientSecret}`).toString("base64")}`,
    },
    body: new URLSearchParams({ grant_type: "client_credentials", ...(scope && { scope }) }),
    redirect: "manual",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const { status } = response;
  const answer = Object(await response.json().catch(() => undefined));
  if (response.ok && typeof answer.access_token === "string")
    return { token: answer.access_token, lifeMs: Number(answer.expires_in) * 1000 || 0 };
  // Only OAuth's own word for the error is shown, since the rest may repeat the request.
  const reason = /^[a-z_]{1,40}$/.test(answer.error ?? "") ? ` (${answer.error})` : "";
  throw new MillraceError("KAFKA_LOGIN", {
    message: `The token endpoint for Kafka gave no token, and the status ${status}${reason}.`,
    fix: "Check its URL, and clientId, clientSecret and scope in 'properties.sasl.jaas.config'.",
    retry: status >= 500 || status === 429 ? "always" : "never",
  });
}

export function isTokenUrl(text: string): boolean {
  return /^https?:\/\/[^/@]+(\/|$)/.test(text) && URL.canParse(text);
}

function loginError(message: string, fix: string): MillraceError {
  return new MillraceError("KAFKA_LOGIN", { message, fix });
}
