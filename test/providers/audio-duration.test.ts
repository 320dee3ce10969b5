import { expect, test } from "vitest";
import { measureAudioDuration } from "../../src/providers/endpoints/audio-duration";
import { createWav } from "../proxy/media/support";

/** A file of `byteCount` bytes that has each `[offset, latin1 text]` of `patches`. */
function createFile(byteCount, ...patches) {
  const file = Buffer.alloc(byteCount);
  for (const [offset, text] of patches) file.write(text, offset, "latin1");
  return file;
}

// 128 kbit/s at 44.1 kHz: 1,152 samples in 417 bytes.
const MP3_FRAMES = Buffer.concat(Array(383).fill(createFile(417, [0, "\xff\xfb\x90"])));

/** Each states 600 s, in 1,500 bytes. */
const SILENT_FILES = {
  FLAC: createFile(1500, [0, "fLaC"], [18, "\x03\xe8\x00\xf0\x00\x92\x7c\x00"]),
  Ogg: createFile(1500, [0, "OggS"], [1400, "OggS\0\x04\x00\x74\xb7\x01"]),
  MP4: createFile(1500, [0, "\0\0\0\x10ftyp"], [20, "moov"], [28, "mvhd"], [44, "\0\0\0\x0a\0\0\x17\x70"]),
  WebM: createFile(1500, [0, "\x1a\x45\xdf\xa3"], [100, "\x44\x89\x84\x49\x12\x7c\x00"]),
};

test("a WAV file's size fixes its duration, whatever size or byte rate its header states", () => {
  const file = createWav(10);
  expect(measureAudioDuration(file)).toEqual({ maxSeconds: 10, isExact: true });
  file.writeUInt32LE(1_000_000, 28);
  file.writeUInt32LE(100, 40);
  expect(measureAudioDuration(file)).toEqual({ maxSeconds: 10, isExact: false });
});

test("an MP3 file is measured by its frames, and its other bytes at the lowest bit rate", () => {
  const tag = createFile(1500, [0, "ID3\x04\0\0\0\0\x0b\x52"]);
  expect(measureAudioDuration(MP3_FRAMES).maxSeconds).toBe(11);
  expect(measureAudioDuration(Buffer.concat([tag, MP3_FRAMES, Buffer.alloc(7500)])).maxSeconds).toBe(23);
});

test.each(Object.entries(SILENT_FILES))(
  "the duration in a %s header raises the bound, and never lowers it",
  (_, file) => {
    expect(measureAudioDuration(file).maxSeconds).toBe(600);
    expect(measureAudioDuration(Buffer.concat([file, Buffer.alloc(748_500)])).maxSeconds).toBe(1000);
  },
);

test("a file that is cut anywhere in its header still has a bound", () => {
  for (const file of [createWav(1), MP3_FRAMES, ...Object.values(SILENT_FILES)]) {
    const bounds = Array.from(
      { length: 200 },
      (_, length) => measureAudioDuration(file.subarray(0, length)).maxSeconds,
    );
    expect(bounds.filter((seconds) => !Number.isInteger(seconds) || seconds < 0)).toEqual([]);
  }
});
