// It does not load zod, since `purser freeze` needs it.
import { unescape } from "node:querystring";

export const INVALID_DATABASE_URL_MESSAGE =
  "must look like postgres://USER:PASSWORD@HOST:5432/DATABASE, with special characters in the password percent-encoded";

/** An unencoded `/`, `?` or `#` moves part of a password into the host or path, which messages show, so it is rejected. */
export function isValidDatabaseUrl(url: string): boolean {
  if (!/^postgres(ql)?:\/\/[^\s#]+$/.test(url) || /%(?![\da-f]{2})/i.test(url) || !URL.canParse(url)) return false;
  return /^\/[^/@]+$/.test(new URL(url).pathname);
}

export const getDatabaseName = (url: string): string => unescape(new URL(url).pathname.slice(1));

/** Names the database for a message, without its credentials. */
export function describeDatabaseUrl(url: string): string {
  const { host, searchParams } = new URL(url);
  return `PostgreSQL database "${getDatabaseName(url)}" at ${searchParams.get("host") ?? (host || "localhost")}`;
}

/** The URL, and its password as written and as decoded. */
export function listDatabaseUrlSecrets(url: string): string[] {
  const { password, searchParams } = new URL(url);
  return [url, password, unescape(password), ...searchParams.getAll("password")].filter((secret) => secret !== "");
}
