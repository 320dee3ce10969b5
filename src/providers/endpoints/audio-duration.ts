export interface AudioDuration {
  maxSeconds: number;
  /** Whether the file's format fixes its duration at `maxSeconds`. */
  isExact: boolean;
}

/** 6 kbit/s, the lowest nominal bit rate of any codec that OpenAI accepts. */
const MIN_BYTES_PER_SECOND = 750;
/** Keeps a corrupt header from overflowing a token count. */
const MAX_STATED_SECONDS = 1_000_000;
const MAX_WAV_CHUNKS = 64;
const WAV_PCM_FORMATS = [1, 3, 6, 7];
const WAV_EXTENSIBLE_FORMAT = 0xfffe;
const HEADER_SEARCH_BYTES = 4096;
const MAX_OGG_PAGE_BYTES = 65_307;
const OPUS_GRANULES_PER_SECOND = 48_000;
const MAX_MP4_BOXES = 64;
const WEBM_DURATION_ID = Buffer.from([0x44, 0x89]);

const MPEG_1 = 3;
const MPEG_1_KBPS = [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320];
const MPEG_2_KBPS = [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160];
/** By the version bits of a frame header. */
const MPEG_SAMPLE_RATES = [[11_025, 12_000, 8000], [], [22_050, 24_000, 16_000], [44_100, 48_000, 32_000]];
/** About 3.5 hours at 44.1 kHz. It bounds the time that one file blocks the event loop. */
const MAX_MP3_FRAMES = 500_000;

const hasText = (file: Buffer, offset: number, text: string): boolean =>
  file.toString("latin1", offset, offset + text.length) === text;

/** Uncompressed samples have a fixed size. Decoders read past a wrong `data` size, so all remaining bytes count. */
function measureWav(file: Buffer): AudioDuration | undefined {
  if (!hasText(file, 0, "RIFF") || !hasText(file, 8, "WAVE")) return undefined;
  let bytesPerSecond: number | undefined;
  for (let offset = 12, count = 0; offset + 8 <= file.length && count < MAX_WAV_CHUNKS; count++) {
    const [start, size] = [offset + 8, file.readUInt32LE(offset + 4)];
    if (hasText(file, offset, "data") && bytesPerSecond)
      return { maxSeconds: (file.length - start) / bytesPerSecond, isExact: size === file.length - start };
    if (hasText(file, offset, "fmt ") && start + 26 <= file.length) {
      const sampleBytes = Math.floor(file.readUInt16LE(start + 14) / 8);
      const formatOffset = file.readUInt16LE(start) === WAV_EXTENSIBLE_FORMAT ? 24 : 0;
      const isPcm = WAV_PCM_FORMATS.includes(file.readUInt16LE(start + formatOffset));
      bytesPerSecond ??= isPcm ? file.readUInt16LE(start + 2) * file.readUInt32LE(start + 4) * sampleBytes : 0;
    }
    offset = start + size + (size % 2);
  }
  return undefined;
}

/** Adds up consecutive MPEG layer III frames. Returns their duration and their total size. */
function measureMp3Frames(file: Buffer): { seconds: number; byteCount: number } {
  // The size of an ID3 tag has seven bits in each of four bytes.
  const start = hasText(file, 0, "ID3") ? 10 + file.subarray(6, 10).reduce((size, byte) => size * 128 + byte, 0) : 0;
  let [offset, seconds] = [start, 0];
  for (let count = 0; offset + 4 <= file.length && count < MAX_MP3_FRAMES; count++) {
    const version = (file[offset + 1]! >> 3) & 3;
    const flags = file[offset + 2]!;
    const kbps = (version === MPEG_1 ? MPEG_1_KBPS : MPEG_2_KBPS)[flags >> 4];
    const sampleRate = MPEG_SAMPLE_RATES[version]![(flags >> 2) & 3];
    if (file[offset] !== 0xff || (file[offset + 1]! & 0xe6) !== 0xe2 || !kbps || !sampleRate) break;
    const sampleCount = version === MPEG_1 ? 1152 : 576;
    seconds += sampleCount / sampleRate;
    offset += Math.floor((sampleCount * kbps * 125) / sampleRate) + ((flags >> 1) & 1);
  }
  return { seconds, byteCount: seconds === 0 ? 0 : Math.min(offset, file.length) - start };
}

function readFlacSeconds(file: Buffer): number {
  const sampleCount = (file[21]! & 0x0f) * 2 ** 32 + file.readUInt32BE(22);
  return sampleCount / (file.readUIntBE(18, 3) >> 4);
}

function readOggSeconds(file: Buffer): number {
  const tail = file.subarray(-MAX_OGG_PAGE_BYTES);
  const lastPage = tail.lastIndexOf("OggS\0");
  if (lastPage === -1 || lastPage + 14 > tail.length) return 0;
  const granulesPerSecond = hasText(file, 28, "\x01vorbis") ? file.readUInt32LE(40) : OPUS_GRANULES_PER_SECOND;
  return Number(tail.readBigInt64LE(lastPage + 6)) / granulesPerSecond;
}

function readMp4Seconds(file: Buffer): number {
  for (let offset = 0, count = 0; offset + 40 <= file.length && count < MAX_MP4_BOXES; count++) {
    if (hasText(file, offset + 4, "mvhd")) {
      return file[offset + 8] === 0
        ? file.readUInt32BE(offset + 24) / file.readUInt32BE(offset + 20)
        : Number(file.readBigUInt64BE(offset + 32)) / file.readUInt32BE(offset + 28);
    }
    offset += hasText(file, offset + 4, "moov") ? 8 : file.readUInt32BE(offset);
  }
  return 0;
}

function readWebmSeconds(file: Buffer): number {
  const offset = file.subarray(0, Math.min(HEADER_SEARCH_BYTES, file.length - 9)).indexOf(WEBM_DURATION_ID);
  const sizeByte = offset === -1 ? undefined : file[offset + 2];
  if (sizeByte === 0x84) return file.readFloatBE(offset + 3) / 1000;
  return sizeByte === 0x88 ? file.readDoubleBE(offset + 3) / 1000 : 0;
}

/** The duration that the container states, or 0. */
function readStatedSeconds(file: Buffer): number {
  if (file.length < 64) return 0;
  if (hasText(file, 0, "fLaC")) return readFlacSeconds(file);
  if (hasText(file, 0, "OggS")) return readOggSeconds(file);
  if (hasText(file, 4, "ftyp")) return readMp4Seconds(file);
  return hasText(file, 0, "\x1a\x45\xdf\xa3") ? readWebmSeconds(file) : 0;
}

/**
 * Bounds the duration of an audio file without decoding it. A decoder ignores the duration that a container states, so
 * that can only raise the bound, which it does for a file of long silences.
 */
export function measureAudioDuration(file: Buffer): AudioDuration {
  const wavDuration = measureWav(file);
  if (wavDuration) return { ...wavDuration, maxSeconds: Math.ceil(wavDuration.maxSeconds) };
  const { seconds, byteCount } = measureMp3Frames(file);
  const sizeSeconds = seconds + (file.length - byteCount) / MIN_BYTES_PER_SECOND;
  const statedSeconds = readStatedSeconds(file);
  const isPlausible = statedSeconds <= MAX_STATED_SECONDS;
  return { maxSeconds: Math.ceil(Math.max(sizeSeconds, isPlausible ? statedSeconds : 0)), isExact: false };
}
