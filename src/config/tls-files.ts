import { createPrivateKey, X509Certificate } from "node:crypto";
import fs from "node:fs";
import { createSecureContext } from "node:tls";
import { getErrorMessage, PurserError } from "../lib/errors";
import type { TlsSettings } from "./environment";

/** The contents of the PEM files. */
export interface TlsCredentials {
  cert: Buffer;
  key: Buffer;
  /** The first certificate in `cert`. */
  certificate: X509Certificate;
}

function runOrExplain<Result>(problem: string, operation: () => Result): Result {
  try {
    return operation();
  } catch (error) {
    throw new PurserError("bad_setting", `${problem} (${getErrorMessage(error)}).`);
  }
}

/** Throws `bad_setting`, naming the variable, if a file is unreadable or invalid, or if the two do not match. */
export function loadTlsCredentials({ certFile, keyFile }: TlsSettings): TlsCredentials {
  const cert = runOrExplain(`PURSER_TLS_CERT: cannot read ${certFile}`, () => fs.readFileSync(certFile));
  const key = runOrExplain(`PURSER_TLS_KEY: cannot read ${keyFile}`, () => fs.readFileSync(keyFile));
  const certificate = runOrExplain(
    `PURSER_TLS_CERT: ${certFile} is not a PEM certificate`,
    () => new X509Certificate(cert),
  );
  // Without a passphrase argument, OpenSSL could prompt for one on the terminal.
  const privateKey = runOrExplain(`PURSER_TLS_KEY: ${keyFile} is not an unencrypted PEM private key`, () =>
    createPrivateKey({ key, passphrase: "" }),
  );
  if (!certificate.checkPrivateKey(privateKey))
    throw new PurserError(
      "bad_setting",
      `PURSER_TLS_KEY: ${keyFile} is not the key of the certificate in ${certFile}.`,
    );
  runOrExplain(`PURSER_TLS_CERT: ${certFile} cannot be used`, () => createSecureContext({ cert, key }));
  return { cert, key, certificate };
}
