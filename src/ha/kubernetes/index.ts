// Opens the Kubernetes backend.
import type { Clock } from "../../base/clock.ts";
import { badOption } from "../../base/errors.ts";
import type { Config } from "../../config/config.ts";
import type { Backend } from "../backend.ts";
import { KubernetesBackend } from "./backend.ts";
import { findCredentials, type Surroundings, systemSurroundings } from "./find-credentials.ts";
import type { LogPlace } from "./log-folder.ts";

const NAME_PART = /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/;

/** Checks the options and the credentials. It does not wait for the server, which may come up later. */
export async function openKubernetes(
  config: Config,
  clusterId: string,
  log: LogPlace,
  clock: Clock,
  surroundings: Surroundings = systemSurroundings(),
): Promise<Backend> {
  if (!clusterId.split(".").every((part) => NAME_PART.test(part))) {
    throw badOption(
      `high-availability.cluster-id is "${clusterId}", which cannot be part of the name of a Kubernetes object.`,
      "Use lower-case letters and digits, with dashes or single dots between them.",
    );
  }
  const credentials = findCredentials(config, surroundings);
  const namespace = config.get("kubernetes.namespace") ?? credentials.namespace ?? "default";
  if (!NAME_PART.test(namespace)) {
    throw badOption(
      `The namespace of ${credentials.source} is "${namespace}", which is not a namespace's name.`,
      "Correct it, or set kubernetes.namespace.",
    );
  }
  const target = { credentials, namespace, name: `${clusterId}-millrace-ha` };
  return new KubernetesBackend(target, log, clusterId, config.get("high-availability.lease-duration"), clock);
}
