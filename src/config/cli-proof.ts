// The PIN lockout and the caps log distinguish the local CLI from other callers, which have the same admin token. The
// CLI identifies itself with a key that only a process with access to the home directory can read.
import { createHmac } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { generateSecret, hashSecret } from "../lib/secrets";
import { type Home, readTextFile, writePrivateFile } from "./home";

export const CLI_PROOF_HEADER = "x-purser-cli-proof";

const getKeyFile = (home: Home): string => path.join(home.directory, ".cli-key");

const signPlanId = (key: string, planId: string): string => createHmac("sha256", key).update(planId).digest("hex");

/** Returns a proof that is valid only for `planId`, or undefined if `home` has no database. Creates the key on first use. */
export function createCliProof(home: Home, planId: string): string | undefined {
  if (!fs.existsSync(home.databaseMarker)) return undefined;
  const keyFile = getKeyFile(home);
  if (readTextFile(keyFile) === "") writePrivateFile(keyFile, generateSecret(""));
  return signPlanId(readTextFile(keyFile), planId);
}

export function isValidCliProof(home: Home, planId: string, proof: unknown): boolean {
  if (typeof proof !== "string") return false;
  const key = readTextFile(getKeyFile(home));
  // The hashes are compared, so that the duration of the comparison reveals nothing about the expected proof.
  return key !== "" && hashSecret(proof) === hashSecret(signPlanId(key, planId));
}
