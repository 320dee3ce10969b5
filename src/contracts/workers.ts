import { z } from "zod";
import { integerSchema, timestampSchema } from "./common";

export const leaseRoleSchema = z.enum(["holder", "follower", "standby"]);

export const workerSchema = z.object({
  id: z.string(),
  hostName: z.string(),
  pid: integerSchema,
  /** Its address on its own host. Null while it does not listen. */
  url: z.string().nullable(),
  version: z.string(),
  role: leaseRoleSchema,
  stopping: z.boolean(),
  heartbeatAt: timestampSchema,
  /** How far its system clock is ahead of the database server's. */
  clockSkewMs: z.number(),
  /** A short hash of each setting on which workers must agree, by the setting's name. */
  fingerprints: z.record(z.string()),
});

export const workerProblemSchema = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("setting"),
    setting: z.string(),
    values: z.array(z.object({ worker: z.string(), fingerprint: z.string() })),
  }),
  z.object({ kind: z.literal("clock"), worker: z.string(), skewMs: z.number() }),
]);

export type WorkerView = z.infer<typeof workerSchema>;
export type WorkerProblem = z.infer<typeof workerProblemSchema>;
