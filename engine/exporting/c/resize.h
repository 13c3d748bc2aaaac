/* Resizes an image with the same arithmetic as the library that the model was trained with. */
{% set filter = model.preprocessing.filter %}

/* How the sums of the two passes are rounded. Each product of the second is shifted by TERM_SHIFT. */
{% if filter == "area" %}
/* This filter equals OpenCV's only with sums of 64 bits, so it stays on the host. */
{% set arithmetic = arithmetic._make((0, 0, 2 ** 31 - 1, 0, 44)) %}
{% endif %}
#define DEVICE_RESIZES {{ (filter != "area") | int }}
{% for name, value in arithmetic._asdict().items() %}
#define {{ name | upper }} {{ value }}
{% endfor %}

/* One output pixel is a weighted sum of `count` source pixels, starting at index `first`. */
typedef struct { int first, count; } Taps;

{% if filter == "bilinear" %}
/* OpenCV's INTER_LINEAR, whose weights are whole numbers out of 2,048. */
static int max_taps(double scale) { (void)scale; return 2; }

static Taps weigh(int at, int old, double scale, int *weights) {
    const float position = (float)((at + 0.5) * scale - 0.5);
    Taps taps = { (int)floorf(position), 2 };
    float fraction = position - (float)taps.first;
    if (taps.first < 0 || taps.first >= old - 1) {
        taps.first = taps.first < 0 ? 0 : old - 1;
        taps.count = 1;
        fraction = 0;
    }
    weights[0] = (int)rintf((1 - fraction) * 2048);
    weights[1] = (int)rintf(fraction * 2048);
    return taps;
}
{% else %}
{% if filter == "area" %}
/* OpenCV's INTER_AREA: each old pixel counts by how much of it the new one covers. */
static double reach(double scale) { return scale / 2 + 1; }

static double weight_at(double distance, double scale) {
    return fmax(fmin(distance + 0.5, scale / 2) - fmax(distance - 0.5, -scale / 2), 0);
}
{% elif filter == "bicubic" %}
/* Pillow's BICUBIC, which widens when it shrinks. */
static double reach(double scale) { return 2 * fmax(scale, 1); }

static double weight_at(double distance, double scale) {
    const double x = fabs(distance) / fmax(scale, 1);
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}
{% else %}
/* Pillow's BILINEAR, which widens when it shrinks. */
static double reach(double scale) { return fmax(scale, 1); }

static double weight_at(double distance, double scale) {
    return fmax(1 - fabs(distance) / fmax(scale, 1), 0);
}
{% endif %}

static int max_taps(double scale) { return 2 * (int)ceil(reach(scale)) + 1; }

static Taps weigh(int at, int old, double scale, int *weights) {
    const double centre = (at + 0.5) * scale;
    Taps taps = { (int)fmax(centre - reach(scale) + 0.5, 0), 0 };
    double total = 0;
    taps.count = (int)fmin(centre + reach(scale) + 0.5, old) - taps.first;
    for (int n = 0; n < taps.count; n++) total += weight_at(taps.first + n + 0.5 - centre, scale);
    for (int n = 0; n < taps.count; n++)
        weights[n] = (int)round(weight_at(taps.first + n + 0.5 - centre, scale) / total * (1 << 22));
    return taps;
}
{% endif %}

typedef struct { const unsigned char *rgb; int size[2]; size_t pitch; } Image;

static int level(const unsigned char *pixel, int channel) {
    if (GREY) return (pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + 0x8000) >> 16;
    return pixel[BGR ? 2 - channel : channel];
}

/* Returns the axis that is resized first. Pillow begins with y if that loses many more pixels. */
static int first_axis(Image image, const int size[2]) {
    const int is_pillow = {{ (filter not in ("bilinear", "area")) | int }};
    return is_pillow && image.size[1] - size[1] > MAX(2 * (image.size[0] - size[0]), 0);
}

/* Resizes an image to `size`, and lays it into the input's pixels with its top left at `corner`. */
static int paste(Image image, const int size[2], const int corner[2], unsigned char *pixels) {
    const int a = first_axis(image, size), d = !a; /* "Across" and "down" swap if y is first. */
    const int whole[2] = { WIDTH, HEIGHT }, steps[2] = { CHANNELS, WIDTH * CHANNELS };
    const size_t old_steps[2] = { 3, image.pitch };
    const double across = (double)image.size[a] / size[a], down = (double)image.size[d] / size[d];
    const int left = MAX(corner[a], 0), right = MIN(corner[a] + size[a], whole[a]);
    const int length = (right - left) * CHANNELS, taps_across = max_taps(across);
    const int kept = max_taps(down); /* The rows in the ring buffer of resized rows. */
    int *weights = (int *)malloc(sizeof(int) * ((size_t)whole[a] * (size_t)taps_across + (size_t)kept));
    int *rows = (int *)malloc(sizeof(int) * (size_t)kept * (size_t)length), next = 0;
    Taps *columns = (Taps *)malloc(sizeof(Taps) * (size_t)whole[a]);
    const int has_room = weights && rows && columns;
    for (int x = left; has_room && x < right; x++)
        columns[x] = weigh(x - corner[a], image.size[a], across, weights + kept + x * taps_across);
    for (int y = MAX(corner[d], 0); has_room && y < MIN(corner[d] + size[d], whole[d]); y++) {
        const Taps taps = weigh(y - corner[d], image.size[d], down, weights);
        for (next = MAX(next, taps.first); next < taps.first + taps.count; next++) {
            const unsigned char *line = image.rgb + (size_t)next * old_steps[d];
            int *row = rows + next % kept * length;
            for (int x = left; x < right; x++)
                for (int channel = 0; channel < CHANNELS; channel++) {
                    const int *own = weights + kept + x * taps_across;
                    int64_t sum = FIRST_ROUNDING;
                    for (int n = 0; n < columns[x].count; n++)
                        sum += (int64_t)own[n] * level(line + old_steps[a] * (size_t)(columns[x].first + n), channel);
                    *row++ = (int)MIN(MAX(sum, 0) >> FIRST_SHIFT, FIRST_LIMIT);
                }
        }
        for (int at = 0, first = taps.first % kept; at < length; at++) {
            int64_t sum = (int64_t)1 << (SECOND_SHIFT - 1);
            for (int n = 0, row = first; n < taps.count; n++, row = row + 1 == kept ? 0 : row + 1)
                sum += (int64_t)rows[row * length + at] * weights[n] >> TERM_SHIFT;
            pixels[y * steps[d] + (left + at / CHANNELS) * steps[a] + at % CHANNELS] =
                (unsigned char)MIN(MAX(sum, 0) >> SECOND_SHIFT, 255);
        }
    }
    free(weights);
    free(rows);
    free(columns);
    return has_room ? 0 : -1;
}
