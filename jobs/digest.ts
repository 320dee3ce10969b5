import type { FlowReader } from "../src/domain/flows/flow-reader";
import type { Initiatives } from "../src/domain/initiatives/initiatives";
import type { DailyDigest } from "../src/reporting/daily-digest";
import type { Job } from "./job";

export interface DigestJobDependencies {
  dailyDigest: DailyDigest;
  initiatives: Initiatives;
  flowReader: FlowReader;
}

export function createDigestJob({ dailyDigest, initiatives, flowReader }: DigestJobDependencies): Job {
  return {
    name: "digest",
    defaultSchedule: "0 9 * * *",
    run: async () =>
      dailyDigest.send({ initiatives: await initiatives.getDigest(), flows: await flowReader.getOverview() }),
  };
}
