// Reads a connection URL: which server it names, and with which encryption to try it.
import { badArgument, isOneSecret, revealSecrets, show } from "../kit/index.ts";

const [PLAIN, UNVERIFIED, VERIFIED] = ["disable", "no-verify", "verify-full"];

/** For each `sslmode`, the client's own modes to try, in order. The client has none that falls back. */
const TRIES = new Map([
  ["disable", [PLAIN]],
  ["allow", [PLAIN, UNVERIFIED]],
  ["prefer", [UNVERIFIED, PLAIN]],
  ["no-verify", [UNVERIFIED]],
  ["require", [VERIFIED]],
  ["verify-ca", [VERIFIED]],
  ["verify-full", [VERIFIED]],
]);

export interface Server {
  /** Names the server without the password. */
  place: string;
  /** One or two URLs for the client. The second is for a server that refuses the first one's encryption. */
  urls: string[];
}

/** A secret that is one part of a URL, such as its password, may hold any character. */
function revealedUrl(url: string): string {
  return isOneSecret(url)
    ? revealSecrets(url)
    : url.replace(
        /\$\{secret:[^}]*\}(?=[^@]*@)|(?<==)\$\{secret:[^}]*\}|(\$\{secret:[^}]*\})/g,
        (reference, isPlace) => (isPlace ? revealSecrets(reference) : encodeURIComponent(revealSecrets(reference))),
      );
}

export function serverOf(given: unknown, owner: string): Server {
  return serverAt(typeof given === "string" ? revealedUrl(given) : given, owner);
}

function serverAt(url: unknown, owner: string): Server {
  const parsed = typeof url === "string" && /^postgres(ql)?:\/\//.test(url) && URL.canParse(url) && new URL(url);
  // A later @ means that a password with / ? or # in it has been taken for the host and path.
  if (!parsed || `${parsed.pathname}${parsed.search}${parsed.hash}`.includes("@")) {
    throw badArgument(
      `url of ${owner} is ${url === undefined ? "undefined on a worker" : "not a PostgreSQL URL"}.`,
      "Give postgres://user:password@host:5432/database, with the password passed through encodeURIComponent.",
    );
  }
  const given = new Map(parsed.searchParams);
  // Of two parameters with one name, the client takes the later.
  const start = `${withPlainPath((url as string).replace(/[?]?(#.*)?$/s, ""))}${parsed.search ? "&" : "?"}`;
  const systemRoots = given.get("sslrootcert") === "system" ? "&sslrootcert=" : "";
  return {
    place: `PostgreSQL at ${given.get("host") ?? parsed.host}${parsed.pathname}`,
    urls: encryptionsOf(given, owner).map((parameters) => `${start}${parameters}${systemRoots}`),
  };
}

/** The client leaves the escapes of `$&+,/:;=@` in a database's name as they are, and takes the characters themselves. */
function withPlainPath(url: string): string {
  return url.replace(/(?<=^\w+:\/\/[^/?]*\/)[^?]*/, (path) =>
    path.replace(/%(2[46BCF]|3[ABD]|40)/gi, decodeURIComponent),
  );
}

function encryptionsOf(given: Map<string, string>, owner: string): string[] {
  const mode = given.get("sslmode") || impliedMode(given) || process.env.PGSSLMODE || "prefer";
  const tries = TRIES.get(mode);
  if (!tries) {
    throw badArgument(
      `${given.get("sslmode") ? "sslmode in url" : "PGSSLMODE for url"} of ${owner} is ${show(mode)}.`,
      `Give one of ${[...TRIES.keys()].join(", ")}.`,
    );
  }
  // Without the check of the name, a public authority would vouch for anyone's server.
  const hasOwnAuthority = !["", "system"].includes(given.get("sslrootcert") ?? "");
  const asLibpq = mode === "verify-ca" ? hasOwnAuthority : mode === "require" && given.get("uselibpqcompat") === "true";
  return asLibpq ? [`uselibpqcompat=true&sslmode=${mode}`] : tries.map((own) => `uselibpqcompat=false&sslmode=${own}`);
}

/** A URL that asks for encryption in other words must not be given less. */
function impliedMode(given: Map<string, string>): string | undefined {
  const ssl = given.get("ssl");
  if (given.get("sslrootcert")) return VERIFIED;
  if (ssl === "0" || ssl === "false") return PLAIN;
  if (ssl === UNVERIFIED) return UNVERIFIED;
  return ssl || given.get("sslnegotiation") === "direct" ? VERIFIED : undefined;
}
