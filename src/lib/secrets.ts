import { hash, randomBytes } from "node:crypto";

export function generateSecret(prefix: string): string {
  return prefix + randomBytes(24).toString("hex");
}

/** A fast, unsalted hash. It protects only high-entropy secrets, never a PIN. */
export function hashSecret(secret: string): string {
  return hash("sha256", secret, "base64");
}

/** Extracts the bearer token from an `Authorization` header value. */
export function parseBearerToken(authorization = ""): string | undefined {
  return /^Bearer +(\S+)$/i.exec(authorization)?.[1];
}
