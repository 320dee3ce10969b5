import { isIP } from "node:net";
import type { Settings } from "../../config/settings";
import { loadTlsCredentials } from "../../config/tls-files";
import { DAY_MS } from "../../lib/clock";
import { hasErrorCode } from "../../lib/errors";
import { stripBrackets } from "../../lib/network-settings";
import { createFailure, createWarning, type Finding, listProblemsOrPass } from "./finding";

// ACME clients renew 30 days ahead, so a later date means that renewal has failed.
const EXPIRY_WARNING_MS = 21 * DAY_MS;
const RENEWAL_FIX = "Renew the certificate, and run `purser reload`.";

/** Returns no finding if TLS is not configured. */
export function checkTls({ tls, publicUrl }: Pick<Settings, "tls" | "publicUrl">, now: number): Finding[] {
  if (!tls) return [];
  try {
    const { certificate } = loadTlsCredentials(tls);
    const expiresAt = Date.parse(certificate.validTo);
    const expiryDate = new Date(expiresAt).toISOString().slice(0, "YYYY-MM-DD".length);
    const subject = `The certificate in ${tls.certFile}`;
    const host = publicUrl && stripBrackets(new URL(publicUrl).hostname);
    const coversHost = !host || (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host)) !== undefined;
    const problems = [
      expiresAt <= now
        ? createFailure("tls", `${subject} expired on ${expiryDate}.`, RENEWAL_FIX)
        : expiresAt - now < EXPIRY_WARNING_MS &&
          createWarning("tls", `${subject} expires on ${expiryDate}.`, RENEWAL_FIX),
      !coversHost &&
        createWarning(
          "tls",
          `${subject} is not valid for ${host}, the host of publicUrl.`,
          "Use a certificate for that name, unless a reverse proxy serves publicUrl.",
        ),
    ];
    return listProblemsOrPass(problems, "tls", `${subject} is valid until ${expiryDate}.`);
  } catch (error) {
    if (!hasErrorCode(error, "bad_setting")) throw error;
    return [createFailure("tls", error.message, "Correct that file or variable. The worker cannot start with it.")];
  }
}
