import { formatExactUsd } from "../lib/money";
import { listPricedMediaFees } from "./billing-units";
import type { PricePoint } from "./price-point";

/** Such as "$0.0001 per audio second". Undefined if `point` has no fee that replaces tokens. */
export function formatMediaFees(point: Omit<PricePoint, "asOf">): string | undefined {
  const fees = listPricedMediaFees(point).map(
    ({ priceField, label }) => `${formatExactUsd(point[priceField]!)} per ${label}`,
  );
  return fees.length > 0 ? fees.join(", ") : undefined;
}

/** The output rate to show where there is space for only one. An image model may have no rate for text output. */
export const getMainOutputRate = ({ outPerMtok, imageOutPerMtok, audioOutPerMtok }: Omit<PricePoint, "asOf">): number =>
  outPerMtok || (imageOutPerMtok ?? audioOutPerMtok ?? 0);
