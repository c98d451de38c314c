// Finds the API server and the credentials for it.
import { existsSync } from "node:fs";
import { isIPv6 } from "node:net";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { badOption } from "../../base/errors.ts";
import type { Config } from "../../config/config.ts";
import { type Credentials, checkedServer, readCredentialFile, rotatingToken, secureContextOf } from "./credentials.ts";
import { kubeconfigCredentials } from "./kubeconfig.ts";

/** The places to look in besides the options. */
export interface Surroundings {
  env: Readonly<Record<string, string | undefined>>;
  serviceAccountFolder: string;
  home: string;
}

export function systemSurroundings(): Surroundings {
  return { env: process.env, serviceAccountFolder: "/var/run/secrets/kubernetes.io/serviceaccount", home: homedir() };
}

export function findCredentials(config: Config, { env, serviceAccountFolder, home }: Surroundings): Credentials {
  const context = config.get("kubernetes.context");
  const file = config.get("kubernetes.config.file");
  if (file) return kubeconfigCredentials([resolve(file)], context);

  if (env.KUBECONFIG) {
    const paths = env.KUBECONFIG.split(delimiter).filter(existsSync);
    if (paths.length > 0) return kubeconfigCredentials(paths, context);
    throw badOption(`KUBECONFIG is ${env.KUBECONFIG}, but there is no such file.`, "Correct it, or unset it.");
  }

  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = env;
  if (host && existsSync(join(serviceAccountFolder, "token"))) {
    if (!context) return serviceAccount(`https://${isIPv6(host) ? `[${host}]` : host}:${port}`, serviceAccountFolder);
    throw badOption(
      `kubernetes.context is "${context}", but the pod's service account is in use, which has no contexts.`,
      "Remove that option, or set kubernetes.config.file.",
    );
  }

  const usual = join(home, ".kube", "config");
  if (existsSync(usual)) return kubeconfigCredentials([usual], context);
  const pod = host ? `this pod has no token in ${serviceAccountFolder}` : "this is not a pod";
  throw badOption(
    `No credentials for Kubernetes were found: neither kubernetes.config.file nor KUBECONFIG is set, ${pod}, and ${usual} does not exist.`,
    "Set kubernetes.config.file to a kubeconfig, or run in a pod with automountServiceAccountToken: true.",
  );
}

function serviceAccount(server: string, folder: string): Credentials {
  const source = `the service account in ${folder}`;
  const read = (name: string): string => readCredentialFile(join(folder, name), "a part of the pod's service account");
  return {
    server: checkedServer(server, "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT"),
    namespace: (existsSync(join(folder, "namespace")) && read("namespace").trim()) || undefined,
    source,
    token: rotatingToken(join(folder, "token"), source),
    secureContext: secureContextOf({ ca: read("ca.crt") }, source),
    verifiesServer: true,
  };
}
