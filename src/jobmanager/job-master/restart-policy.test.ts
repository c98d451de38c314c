import { expect, test } from "vitest";
import { Config } from "../../config/config.ts";
import { afterFailure, afterProgress, NO_BLAME } from "./restart-policy.ts";

const own = { code: "USER_CODE", message: "", retry: "limited" } as const;
const outage = { ...own, retry: "always" } as const;
const delays = (policy, failure, times: number) => Array.from({ length: times }, () => policy.delayAfter(failure));

/** Carries the blame from one decision to the next. */
function policyOf(config: Config) {
  let blame = NO_BLAME;
  return {
    progressed() {
      blame = afterProgress(blame, config);
    },
    delayAfter(failure) {
      const decision = afterFailure(blame, failure, config);
      blame = decision.blame;
      return decision.delayMs;
    },
  };
}

test("by default, a job's own error fails it within seconds unless it makes progress", () => {
  const policy = policyOf(Config.defaults);
  expect(delays(policy, own, 5)).toEqual([50, 100, 200, 400, 800]);
  policy.progressed();
  expect(delays(policy, own, 6)).toEqual([50, 100, 200, 400, 800, undefined]);
});

test.each(["exponential-delay", "fixed-delay"])("outages never exhaust %s, and bad input is never retried", (type) => {
  const policy = policyOf(Config.defaults.with({ "restart-strategy.type": type }));
  expect(delays(policy, outage, 2_000).at(-1)).toBe(type === "fixed-delay" ? 1_000 : 10_000);
  expect(policy.delayAfter({ ...own, retry: "never" })).toBeUndefined();
});

test("fixed-delay counts attempts over the job's whole life, and none allows no restart", () => {
  const fixed = policyOf(Config.defaults.with({ "restart-strategy.type": "fixed-delay" }));
  expect(fixed.delayAfter(own)).toBe(1_000);
  fixed.progressed();
  expect(fixed.delayAfter(own)).toBeUndefined();
  expect(policyOf(Config.defaults.with({ "restart-strategy.type": "none" })).delayAfter(outage)).toBeUndefined();
});
