// The kernels of frontend/kernels_host.py. A thread makes one output pixel.

#define POSITION                                          \
    const int x = blockIdx.x * blockDim.x + threadIdx.x;  \
    const int y = blockIdx.y * blockDim.y + threadIdx.y;  \
    if (x >= columns || y >= rows) return;                \
    const int at = y * columns + x;

// `counts` is a window of the sensor, whose rows lie `pitch` counts apart.
#define CORRECT(name, Count)                                                                  \
    extern "C" __global__ void name(const Count* counts, const float* dark, const float* gain, \
                                    float* out, bool* lit, float least, int pitch, int rows,  \
                                    int columns) {                                            \
        POSITION                                                                              \
        const float signal = (float)counts[y * pitch + x] - dark[at];                         \
        out[at] = signal > least ? signal * gain[at] : 0.f;                                   \
        if (signal > .5f && !*lit) *lit = true;                                               \
    }

CORRECT(correct_uint16, unsigned short)
CORRECT(correct_float32, float)

// A lit frame costs next to nothing here: a few threads look at the flag, and end.
extern "C" __global__ void keep_if(const bool* flag, float* images, int size, int rows,
                                   int columns) {
    POSITION
    if (!*flag)
        for (int index = at; index < size; index += rows * columns) images[index] = 0.f;
}

__device__ inline int inside(int index, int size) { return min(max(index, 0), size - 1); }

// `m` holds a homography, then what calibration_lens.bend needs: k1, p1, p2, k2, the middle's x and
// y, and 1 over the way to a corner. Held near the source, so that a far position fits an int.
__device__ inline float2 source_of(const float* m, int column, int row, int height, int width) {
    const float u = (column - m[13]) * m[15], v = (row - m[14]) * m[15], r2 = u * u + v * v;
    const float outward = (m[9] + m[12] * r2) * r2 + 2.f * (m[10] * u + m[11] * v);
    const float x = column + outward * u + m[10] * r2, y = row + outward * v + m[11] * r2;
    const float scale = 1.f / (m[6] * x + m[7] * y + m[8]);
    const float2 place = {fminf(fmaxf((m[0] * x + m[1] * y + m[2]) * scale, -4.f), width + 4.f),
                          fminf(fmaxf((m[3] * x + m[4] * y + m[5]) * scale, -4.f), height + 4.f)};
    return place;
}

// OpenCV's cubic, for the samples at -1, 0, 1 and 2 from a position's floor.
__device__ inline void cubic(float t, float* weights) {
    const float a = -.75f, u = 1.f - t;
    weights[0] = a * t * u * u;
    weights[1] = ((a + 2.f) * t - a - 3.f) * t * t + 1.f;
    weights[2] = ((a + 2.f) * u - a - 3.f) * u * u + 1.f;
    weights[3] = a * u * t * t;
}

extern "C" __global__ void warp(const float* __restrict__ in, float* __restrict__ out,
                                const float* __restrict__ matrix, int height, int width, int rows,
                                int columns) {
    POSITION
    const float2 place = source_of(matrix, x, y, height, width);
    const int left = (int)floorf(place.x), top = (int)floorf(place.y);
    float across[4], down[4], sum = 0.f;
    cubic(place.x - left, across);
    cubic(place.y - top, down);
    for (int j = 0; j < 4; ++j) {
        const float* row = in + inside(top + j - 1, height) * width;
        float line = 0.f;
        for (int i = 0; i < 4; ++i) line += across[i] * row[inside(left + i - 1, width)];
        sum += down[j] * line;
    }
    out[at] = sum;
}

extern "C" __global__ void spread(const bool* __restrict__ in, bool* __restrict__ out,
                                  const float* __restrict__ matrix, int height, int width,
                                  int rows, int columns) {
    POSITION
    const float2 place = source_of(matrix, x, y, height, width);
    const int left = (int)floorf(place.x), top = (int)floorf(place.y);
    bool touched = false;
    for (int j = -1; j < 3; ++j)
        for (int i = -1; i < 3; ++i)
            touched |= in[inside(top + j, height) * width + inside(left + i, width)];
    out[at] = touched && place.x > -1 && place.x < width && place.y > -1 && place.y < height;
}
