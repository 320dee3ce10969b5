import { expect, test } from "vitest";
import { explainError } from "../../bot/telegram/formatting";
import { createValidationError } from "../../src/lib/errors";

test.each([
  ["one plan may set at most 5000 prices", "One plan may set at most 5000 prices"],
  ['call "a" used no price', 'Call "a" used no price'],
  ["issued twice", "Issued twice"],
  ["gpt-4o is listed twice", "gpt-4o is listed twice"],
  ["agent:scout is not frozen", "agent:scout is not frozen"],
  ["must be positive", "amountUsd: must be positive"],
  ["cannot be given together with scope", "amountUsd: cannot be given together with scope"],
])("explainError shows the problem %j as %j", (problem, expectedText) => {
  expect(explainError(createValidationError("amountUsd", problem), undefined)).toBe(expectedText);
});
