// Gives a command its connection to a cluster.
import { ClusterHttp, splitUrls } from "../client/http.ts";
import type { Config } from "../config/config.ts";
import { type Credentials, readAuthorities, readIdentity } from "../rpc/certificates.ts";
import { PATIENCE_MS } from "./flags.ts";

/** Reaches `urls` with the token and the certificates that `config` names. */
export function clusterHttp(urls: string, config: Config): ClusterHttp {
  const secure = config.get("security.ssl.rest.enabled") || /\bhttps:\/\//i.test(urls);
  const tls = secure ? credentialsFrom(config) : undefined;
  return new ClusterHttp(splitUrls(urls), config.get("security.token"), PATIENCE_MS, tls);
}

function credentialsFrom(config: Config): Credentials {
  const key = config.get("security.ssl.key-file");
  // A file of options that is shared with the cluster names the servers' key, which a client need not have.
  const showsCertificate = config.get("security.ssl.rest.enabled")
    ? config.get("security.ssl.rest.authentication-enabled")
    : key !== undefined;
  return {
    ...(config.isSet("security.ssl.ca-file") && { ca: readAuthorities(config, "HTTPS") }),
    ...(showsCertificate && readIdentity(config, "A client certificate")),
  };
}
