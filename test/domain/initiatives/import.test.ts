import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory } from "../../support/helpers";
import { startPurser } from "../../support/purser";

const createEntry = (id, fields = {}) => ({ id, title: `Café ${id}`, phases: [{ id: "one", name: "One" }], ...fields });

async function startWithImportFile(content) {
  const home = createTempDirectory();
  const file = path.join(home, "initiatives.json");
  fs.writeFileSync(file, Array.isArray(content) ? JSON.stringify({ initiatives: content }) : content);
  const purser = await startPurser({ home, bare: true });
  return {
    purser,
    file,
    listInitiatives: async () => (await purser.get("/initiatives")).body.initiatives,
    listProblemTexts: () => purser.listAlerts("initiatives-import").map(({ text }) => text),
  };
}

test("the import ignores quotas, keeps timestamps and does not write the file", async () => {
  const timestamps = {
    createdAt: "2024-01-01T00:00:00.000Z",
    updatedAt: "2024-02-01T00:00:00.000Z",
    lastTouchedAt: "2024-02-01T00:00:00.000Z",
  };
  const phases = [
    { id: "one", name: "One", status: "done", owner: "me" },
    { id: "two", name: "Two", summary: null },
  ];
  const oldEntry = createEntry("old", {
    ...timestamps,
    phases,
    currentPhaseIndex: 0,
    status: "Active",
    description: null,
    needsUser: null,
    status2: 1,
  });
  const entries = [
    oldEntry,
    createEntry("shelved", { status: "archived" }),
    ...Array.from({ length: 70 }, (_, index) => createEntry(`n${index}`)),
  ];
  const { purser, file, listInitiatives, listProblemTexts } = await startWithImportFile(entries);

  expect([(await listInitiatives()).length, listProblemTexts()]).toEqual([72, []]);
  expect((await purser.get("/initiatives/old")).body).toEqual({
    ...createEntry("old", timestamps),
    costUsd: 0,
    description: "",
    status: "active",
    phases: [
      { id: "one", name: "One", status: "done" },
      { id: "two", name: "Two", status: "pending" },
    ],
    currentPhaseIndex: 1,
    needsUser: false,
    blockers: [],
    links: [],
  });
  expect((await purser.get("/initiatives?status=archived")).body.initiatives).toMatchObject([{ id: "shelved" }]);
  expect(fs.readFileSync(file, "utf8")).toBe(JSON.stringify({ initiatives: entries }));
});

test("a repeated import does not revert an edit or a removal", async () => {
  const { purser, listInitiatives } = await startWithImportFile([createEntry("edited"), createEntry("removed")]);
  await purser.call("PATCH", "/initiatives/edited", { title: "Mine" });
  await purser.call("DELETE", "/initiatives/removed");
  const eventPage = (await purser.get("/flows/events")).body;
  await purser.restart();
  expect(await listInitiatives()).toMatchObject([{ id: "edited", title: "Mine" }]);
  expect((await purser.get("/flows/events")).body).toEqual(eventPage);
});

test("invalid entries are reported once, and valid entries are imported", async () => {
  const entries = [
    createEntry("first"),
    createEntry("broken", { status: "SENTINEL" }),
    null,
    createEntry("first"),
    createEntry("last"),
  ];
  const { purser, listInitiatives, listProblemTexts } = await startWithImportFile(entries);
  expect((await listInitiatives()).map(({ id }) => id).sort()).toEqual(["first", "last"]);
  await purser.restart();
  expect(listProblemTexts()).toHaveLength(1);
  for (const substring of ['"broken": status', "Entry 3", '"first": an earlier entry'])
    expect(listProblemTexts()[0]).toContain(substring);
  expect(purser.logLines.join()).toContain("broken");
  expect(purser.logLines.join()).not.toMatch(/sentinel/i);
});

test("the import accepts a byte-order mark, CRLF and a space in a timestamp", async () => {
  const { listInitiatives } = await startWithImportFile(
    `\ufeff${JSON.stringify({ initiatives: [createEntry("a", { nextCheckAt: "2024-07-05 10:00:00Z" })] }, null, 2).replaceAll("\n", "\r\n")}`,
  );
  expect(await listInitiatives()).toMatchObject([{ title: "Café a", nextCheckAt: "2024-07-05T10:00:00Z" }]);
});

test.each([
  ['{"initiatives": [\n{"id": "a",}]}', "not valid JSON"],
  ["", "it is empty"],
  ["[]", 'must have the form {"initiatives": [...]}'],
  [" ".repeat(9 * 1024 * 1024), "larger than the limit"],
])("an unreadable file is reported with its cause, and the worker starts (%#)", async (content, cause) => {
  const { listInitiatives, listProblemTexts } = await startWithImportFile(content);
  expect([await listInitiatives(), listProblemTexts()]).toEqual([[], [expect.stringContaining(cause)]]);
});
