import { expect, test } from "vitest";
import { startPurser } from "../../support/purser";
import {
  clickButton,
  fillField,
  listAccessibilityViolations,
  openDashboard,
  submitDialog,
  waitForText,
} from "../dashboard-fixture";
import { createClient } from "../sample-data";

test("an initiative is created, advanced and edited, and the edit keeps a concurrent change", async () => {
  const purser = await startPurser();
  const { initiatives } = createClient(purser);
  const page = await openDashboard(purser, "initiatives");
  await waitForText(page, "No active initiatives");

  await clickButton(page, "New initiative");
  await fillField(page, "Title", "Café launch");
  await fillField(page, "Name of phase 1", "Build");
  await clickButton(page, "Add phase");
  await fillField(page, "Name of phase 2", "Design");
  await clickButton(page, "Move phase 2 up");
  expect(await listAccessibilityViolations(page)).toEqual([]);
  await submitDialog(page, "Save");

  await clickButton(page, "Start phase 1");
  await clickButton(page, "Complete phase 1");
  await page.getByRole("button", { name: "Complete phase 2" }).waitFor();

  await clickButton(page, "Edit Café launch");
  await initiatives.update("cafe-launch", { description: "Written by an agent" });
  await fillField(page, "Blockers", "No lease yet");
  await submitDialog(page, "Save");
  await waitForText(page, "Blocker: No lease yet");
  expect(await initiatives.get("cafe-launch")).toMatchObject({
    description: "Written by an agent",
    phases: [
      { name: "Design", status: "done" },
      { name: "Build", status: "in-progress" },
    ],
  });
});
