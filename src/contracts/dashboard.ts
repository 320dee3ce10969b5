import { z } from "zod";
import { createCaseInsensitiveEnum, integerSchema, timestampSchema } from "./common";

const DASHBOARD_ROLES = ["operator", "viewer"] as const;

export const linkRequestSchema = z.strictObject({ role: createCaseInsensitiveEnum(DASHBOARD_ROLES) });

export const linkSchema = z.object({ url: z.string(), expiresAt: timestampSchema }).describe("A single-use link");

export const signInRequestSchema = z.strictObject({ token: z.string().trim() });

export const sessionSchema = z
  .object({ role: z.enum(DASHBOARD_ROLES), expiresAt: timestampSchema })
  .describe("The session of the cookie");

export const signOutSchema = z
  .object({ endedCount: integerSchema })
  .describe("The number of sessions and unused links that were ended");

export type DashboardRole = (typeof DASHBOARD_ROLES)[number];
export type DashboardLink = z.infer<typeof linkSchema>;
export type DashboardSession = z.infer<typeof sessionSchema>;
export type SignOutResult = z.infer<typeof signOutSchema>;
