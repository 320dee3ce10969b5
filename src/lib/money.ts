/** Keeps nano-dollars within SQLite's 64-bit integers. */
export const MAX_USD = 1e9;

/** Rounds to the nearest nano-dollar. */
export function toNanos(usd: number): bigint {
  if (usd === 0) return 0n;
  return BigInt(usd.toFixed(9).replace(".", ""));
}

export function toUsd(nanos: bigint): number {
  return Number(nanos) / 1e9;
}

export function divideRoundingUp(amount: bigint, divisor: bigint): bigint {
  return (amount + divisor - 1n) / divisor;
}

export const maxBigInt = (a: bigint, b: bigint): bigint => (a > b ? a : b);
export const minBigInt = (a: bigint, b: bigint): bigint => (a < b ? a : b);

const THOUSAND_DOLLARS_NANOS = 1_000_000_000_000n;
const formattersByPrecision: Intl.NumberFormat[] = [];

function formatCurrency(nanos: bigint, maximumFractionDigits: number): string {
  formattersByPrecision[maximumFractionDigits] ??= new Intl.NumberFormat("en-US", {
    style: "currency",
    currency: "USD",
    maximumFractionDigits,
  });
  return formattersByPrecision[maximumFractionDigits].format(toUsd(nanos));
}

/** Rounds to cents, or to more decimal places for an amount below one dollar. */
export function formatNanos(nanos: bigint): string {
  const magnitude = maxBigInt(nanos, -nanos);
  return formatCurrency(nanos, magnitude >= 1_000_000_000n ? 2 : magnitude >= 1_000_000n ? 4 : 9);
}

/** Does not round. Use it for amounts that the operator approves. */
export function formatExactNanos(nanos: bigint): string {
  // A plan can format 30,000 rates, and `Intl.NumberFormat` is several times slower than this.
  if (nanos < 0n || nanos >= THOUSAND_DOLLARS_NANOS) return formatCurrency(nanos, 9);
  const digits = String(nanos).padStart(10, "0");
  return `$${digits.slice(0, -9)}.${digits.slice(-9).replace(/0{1,7}$/, "")}`;
}

/** `formatNanos` for an amount in dollars. */
export const formatUsd = (usd: number): string => formatNanos(toNanos(usd));

/** `formatExactNanos` for an amount in dollars. */
export const formatExactUsd = (usd: number): string => formatExactNanos(toNanos(usd));
