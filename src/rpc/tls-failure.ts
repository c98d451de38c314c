// Explains why a TLS handshake failed.
import { codeOf, messageOf } from "../base/errors.ts";

export interface TlsFailure {
  /** What went wrong, in words that speak of the server as "it". */
  reason: string;
  fix: string;
}

/** Words what a client of TLS was told. Undefined for an error that is not about TLS. */
export function tlsFailure(error: unknown, enabledBy: string): TlsFailure | undefined {
  const code = codeOf(error) ?? "";
  // An error in a write is only EPROTO, with OpenSSL's reason in its text.
  const said = code === "EPROTO" ? messageOf(error).toUpperCase().replaceAll(" ", "_") : code;
  if (/WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/.test(said))
    return { reason: "it does not speak TLS", fix: `Give both sides the same ${enabledBy}.` };
  if (/ALERT_(CERTIFICATE_|BAD_CERTIFICATE|UNKNOWN_CA)/.test(said)) {
    return {
      reason: "it wants a client certificate from an authority that it trusts",
      fix: "Give one with security.ssl.cert-file and security.ssl.key-file, or to connect() as tls.cert and tls.key.",
    };
  }
  if (code === "CERT_HAS_EXPIRED")
    return { reason: "its certificate has expired", fix: "Renew it, and restart that process." };
  if (code === "CERT_NOT_YET_VALID")
    return { reason: "its certificate is not valid yet", fix: "Check both machines' clocks." };
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") {
    const { host, cert } = error as { host?: string; cert?: { subjectaltname?: string } };
    return {
      reason: `its certificate is for ${cert?.subjectaltname ?? "no host"}, not for ${host}`,
      fix: "Use a name that the certificate has, or add this one to its subjectAltName.",
    };
  }
  if (/SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)|CERT_SIGNATURE_FAILURE|CERT_UNTRUSTED|INVALID_CA/.test(code)) {
    return {
      reason: "its certificate is not from a trusted authority",
      fix: "Give that authority's certificate as security.ssl.ca-file, or to connect() as tls.ca.",
    };
  }
  if (!/^(ERR_SSL_|ERR_TLS_|EPROTO$|INVALID_PURPOSE$)/.test(code)) return undefined;
  return {
    reason: `TLS failed (${(error as { reason?: string }).reason ?? messageOf(error).trim()})`,
    fix: "Check both sides' security.ssl options and certificates.",
  };
}
