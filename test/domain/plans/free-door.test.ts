import { expect, test } from "vitest";
import { startPurser } from "../../support/purser";

async function renderGoLive(fields) {
  const purser = await startPurser({ env: { PURSER_KEY_MISTRAL: "sk-mistral" } });
  return (await purser.renderPlan({ action: "go-live", free: true, ...fields })).body.renderedText;
}

test.each([{ door: "mistral" }, { door: "xai", keyRef: "mistral" }])(
  "the plan for a free door with a key says that the key is sent uncapped: %o",
  async (fields) => {
    const renderedText = await renderGoLive(fields);
    expect(renderedText).toContain("PURSER_KEY_MISTRAL is set, and is sent uncapped");
    expect(renderedText).not.toContain("exempt from caps and freezes");
  },
);

test.each([{ door: "xai" }, { door: "mistral", enabled: false }, { door: "mistral", free: false }])(
  "a plan that sends no key uncapped has no warning: %o",
  async (fields) => expect(await renderGoLive(fields)).not.toContain("uncapped"),
);
