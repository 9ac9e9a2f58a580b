#include "compile/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "base/text.h"

namespace torch_tpu {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".xla";
constexpr size_t kKeyLength = 32;

// An entry is this header and then the payload.
std::string header(const Hash& key, std::string_view payload) {
  return "torch_tpu executable 1 " + Hash(key).add(payload).hex() + "\n";
}

// Entries are machine code, so whoever can write them can run code as this user. Root can anyway, and owns the
// files of a container's image.
bool is_private(const struct stat& status) {
  return (status.st_uid == geteuid() || status.st_uid == 0) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Returns whether the file is an entry, or the temporary file of a writer that was killed.
bool is_ours(const fs::path& file) {
  const std::string name = file.filename();
  return name.find_first_not_of("0123456789abcdef") == kKeyLength && name.substr(kKeyLength).starts_with(kExtension);
}

class File {
 public:
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(File&&) = delete;
  ~File() {
    if (descriptor_ >= 0) {
      close(descriptor_);
    }
  }

  int descriptor() const { return descriptor_; }

  template <class Byte, class Transfer>
  bool transfer_all(Byte* data, size_t size, Transfer transfer) const {
    while (size > 0) {
      const ssize_t done = transfer(descriptor_, data, size);
      if (done <= 0) {
        return false;
      }
      data += done;
      size -= done;
    }
    return true;
  }

 private:
  int descriptor_;
};

}  // namespace

DiskCache::DiskCache(fs::path folder, uintmax_t capacity_bytes, bool is_read_only)
    : capacity_(capacity_bytes), is_read_only_(is_read_only) {
  if (folder.empty()) {
    return;
  }
  folder = folder.has_filename() ? folder : folder.parent_path();
  if (!is_read_only) {
    std::error_code error;
    fs::create_directories(folder.parent_path(), error);
    mkdir(folder.c_str(), S_IRWXU);
  }
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) {
    tell_user("the disk cache is off: " + folder.string() + " is not a folder" +
              (is_read_only ? "" : " and cannot be made"));
  } else if (!is_private(status)) {
    tell_user("the disk cache is off: it holds machine code, and other users can write to " + folder.string());
  } else {
    folder_ = std::move(folder);
  }
}

fs::path DiskCache::file_of(const Hash& key) const { return folder_ / key.hex().append(kExtension); }

bool DiskCache::contains(const Hash& key) const { return enabled() && access(file_of(key).c_str(), R_OK) == 0; }

std::optional<std::string> DiskCache::load(const Hash& key) const {
  if (!enabled()) {
    return std::nullopt;
  }
  // The open is non-blocking, in case the name belongs to a pipe.
  const File file(open(file_of(key).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  std::string stored_header = header(key, {});
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode) || !is_private(status) ||
      status.st_size < std::ssize(stored_header) || static_cast<uintmax_t>(status.st_size) > capacity_) {
    return std::nullopt;
  }
  std::string payload(status.st_size - stored_header.size(), '\0');
  if (!file.transfer_all(stored_header.data(), stored_header.size(), read) ||
      !file.transfer_all(payload.data(), payload.size(), read) || stored_header != header(key, payload)) {
    return std::nullopt;
  }
  // The time of last use decides what is evicted.
  if (!is_read_only_) {
    futimens(file.descriptor(), nullptr);
  }
  return payload;
}

void DiskCache::store(const Hash& key, std::string_view payload) {
  const std::string head = header(key, payload);
  const uintmax_t size = head.size() + payload.size();
  if (!enabled() || is_read_only_ || size > capacity_) {
    return;
  }
  // Renaming is atomic, so readers see a whole entry or none.
  std::string temporary = file_of(key).string() + ".XXXXXX";
  const File file(mkostemp(temporary.data(), O_CLOEXEC));
  if (file.descriptor() < 0) {
    return;
  }
  if (!file.transfer_all(head.data(), head.size(), write) ||
      !file.transfer_all(payload.data(), payload.size(), write) ||
      rename(temporary.c_str(), file_of(key).c_str()) != 0) {
    unlink(temporary.c_str());
    return;
  }
  const std::scoped_lock lock(mutex_);
  if (size < allowance_) {
    allowance_ -= size;
  } else {
    evict();
  }
}

void DiskCache::evict() {
  struct Item {
    fs::file_time_type used;
    uintmax_t size;
    fs::path path;
  };
  std::vector<Item> items;
  uintmax_t total = 0;
  std::error_code error;
  for (fs::directory_iterator it(folder_, error), end; !error && it != end; it.increment(error)) {
    std::error_code gone;
    if (const uintmax_t size = it->file_size(gone); !gone && is_ours(it->path())) {
      items.push_back({.used = it->last_write_time(gone), .size = size, .path = it->path()});
      total += size;
    }
  }
  // Evicting enough to leave room for the allowance keeps one writer from passing the capacity by more than an entry.
  allowance_ = capacity_ / 16;
  std::ranges::sort(items, {}, &Item::used);
  for (auto it = items.begin(); it != items.end() && total > capacity_ - allowance_; ++it) {
    fs::remove(it->path, error);
    total -= it->size;
  }
}

}  // namespace torch_tpu
