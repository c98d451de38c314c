// Hides the passwords that were typed in place, wherever a table's options or a statement are shown or kept.
import { isOneSecret } from "./secret.ts";

const MASK = "******";
const SENSITIVE = /password|passphrase|secret|token|credential|jaas|api[.-]?key|keystore\.key|user[.-]info/i;
const URL_PASSWORD = /(:\/\/[^\s:/@]*:)(\S*)(?=@)|([?&;]password=)([^\s&;]*)/gi;
const JAAS_PASSWORD = /(\bpassword\s*=\s*")((?:[^"\\]|\\.)*)(?=")/gi;
/** A value may lack its closing quote, or have the wrong ones, in a statement that was refused. */
const OPTION = /'([\w.-]{1,200})'(\s*=\s*)(?:'((?:[^']|'')*)('?)|("[^"]*"?|[^\s,)]+))/g;

export function isSensitiveOption(key: string): boolean {
  return SENSITIVE.test(key);
}

/** A reference to a secret stays, since it tells nothing. */
export function maskedOption(key: string, value: string): string {
  const hidden = (text: string): string => (isOneSecret(text) ? text : MASK);
  if (!isSensitiveOption(key)) {
    return value.replace(URL_PASSWORD, (_, user?: string, password = "", name = "", parameter = "") =>
      user ? user + hidden(password) : name + hidden(parameter),
    );
  }
  const passwords = /jaas/i.test(key) ? [...value.matchAll(JAAS_PASSWORD)] : [];
  return passwords.length > 0 && passwords.every(([, , password]) => isOneSecret(password)) ? value : hidden(value);
}

/** SQL with every option masked. It takes any text, and keeps the number of lines. */
export function maskedSql(text: string): string {
  return text.replace(OPTION, (whole, key: string, equals: string, quoted?: string, close = "", bare = "") => {
    const value = quoted ?? bare;
    const masked = maskedOption(key, value);
    if (masked === value) return whole;
    const lost = value.split("\n").length - masked.split("\n").length;
    return `'${key}'${equals}${quoted === undefined ? masked : `'${masked}${close}`}${"\n".repeat(lost)}`;
  });
}
