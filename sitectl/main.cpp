// sitectl: the command line. The work of each command is done elsewhere.
#include <CLI/CLI.hpp>

#include <cstdio>
#include <exception>
#include <functional>
#include <optional>
#include <string>

#include "core/address.h"
#include "core/units.h"
#include "daemon/damage.h"
#include "daemon/process.h"
#include "daemon/setting_keys.h"
#include "sitectl/commands.h"
#include "sitectl/init.h"
#include "sitectl/join.h"
#include "sitectl/rejoin.h"

namespace patchfs {
namespace {

constexpr int kDone = 0;
constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

constexpr const char* kExamples = R"(Examples:
  oslo$ sitectl init /srv/patchfs --site oslo --listen 192.0.2.1:7000
  oslo$ patchfsd /srv/patchfs /mnt/work &
  oslo$ sitectl invite /srv/patchfs > token
  lima$ sitectl join /srv/patchfs - --site lima < token
  lima$ patchfsd /srv/patchfs /mnt/work &

`sitectl COMMAND --help` explains a command. Exit codes: 0 done, 1 failed, 2 wrong usage.)";

int complain(int exit_code, const std::string& what) {
  std::fflush(stdout);
  std::fprintf(stderr, "sitectl: %s\n", what.c_str());
  return exit_code;
}

// An error of usage that comes with its own remedy.
struct WrongUsage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class T>
void require(const Result<T>& result, const std::string& prefix = "") {
  if (!result) throw WrongUsage(prefix + result.error().what);
}

// A number without a unit counts seconds.
Duration to_duration(const std::string& option, const std::string& text) {
  const bool is_bare = !text.empty() && text.find_first_not_of("0123456789.") == std::string::npos;
  const Result<Duration> duration = parse_duration(is_bare ? text + "s" : text);
  require(duration, option + ": ");
  if (*duration > std::chrono::years(100)) {
    throw WrongUsage(option + " is over 100 years\nGive a shorter time.");
  }
  return *duration;
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "sitectl " PATCHFS_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(kExamples);
    add_init();
    add_invite();
    add_join();
    add_members();
    add_reports();
    add_sync();
    add_pins();
    add_locks();
    add_history();
    add_settings();
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      if (!action_) {
        std::fputs(app_.help().c_str(), stderr);
        return kWrongUsage;
      }
      if (directory_.empty()) throw WrongUsage("DIR is empty\nGive the node's state directory.");
      const Result<void> done = action_();
      return done ? kDone : complain(kFailed, done.error().what);
    } catch (const CLI::Success& help) {
      return app_.exit(help);
    } catch (const CLI::ParseError& error) {
      return complain(kWrongUsage, printable(error.what()) + "\nRun with --help for the usage.");
    } catch (const WrongUsage& error) {
      return complain(kWrongUsage, error.what());
    } catch (const StoreDamaged& damage) {
      return complain(kFailed, explain(damage, directory_).what);
    }
  }

 private:
  using Action = std::function<Result<void>()>;

  CLI::App& add(const std::string& name, const std::string& summary, const std::string& example,
                Action action) {
    CLI::App& command = *app_.add_subcommand(name, summary);
    command.footer(fmt::format("Example:\n  sitectl {} /srv/patchfs{}", name, example));
    command.callback([this, chosen = std::move(action)] { action_ = chosen; });
    add_text(command, "DIR", directory_, "", "The node's state directory")->required();
    return command;
  }

  template <class Text>
  static CLI::Option* add_text(CLI::App& command, const std::string& name, Text& text,
                               const std::string& placeholder, const std::string& help) {
    const auto store = [&text](const std::string& given) { text = given; };
    return command.add_option_function<std::string>(name, store, help)->type_name(placeholder);
  }

  void add_node_options(CLI::App& command) {
    add_text(command, "--site", node_.site, "NAME", "The site that this node is at")->required();
    add_text(command, "--name", name_, "NAME", "The node's name (default: its site's)");
    add_text(command, "--listen", node_.settings.listen, "HOST:PORT",
             "Where to accept peers (default: only dial out)");
    add_text(command, "--advertise", node_.settings.advertise, "HOST:PORT",
             "What peers dial (default: as --listen)");
  }

  const NewNode& checked_node() {
    node_.name = name_.value_or(node_.site);
    require(node_.check());
    return node_;
  }

  void add_init() {
    add_node_options(add("init", "Make a new volume, and its first node",
                         " --site oslo --listen 0.0.0.0:7000 --advertise oslo.example.com:7000",
                         [this] { return init(directory_, checked_node()); }));
  }

  void add_invite() {
    CLI::App& command =
        add("invite", "Print a token that lets one node join", " --expires 2h > token", [this] {
          const Duration lifetime = to_duration("--expires", expires_);
          if (lifetime == Duration::zero()) {
            throw WrongUsage("--expires: no one could use such a token\nGive a time such as 2h.");
          }
          return commands::invite(directory_, invitee_, lifetime);
        });
    CLI::Option* expires =
        add_text(command, "--expires", expires_, "DURATION", "How long it works (default: 24h)");
    CLI::Option* keyless = command.add_flag_callback(
        "--keyless", [this] { invitee_ = commands::Invitee::keyless; },
        "For a server that stores and relays, and never gets the key");
    CLI::Option* cache = command
                             .add_flag_callback(
                                 "--cache", [this] { invitee_ = commands::Invitee::cache; },
                                 "For a node that keeps only the file data that it uses")
                             ->excludes(keyless);
    command
        .add_flag_callback(
            "--recovery", [this] { invitee_ = commands::Invitee::recovery; },
            "A lasting token to keep offline, which keyless servers honour too")
        ->excludes(expires, keyless, cache);
  }

  void add_token(CLI::App& command) {
    add_text(command, "TOKEN", token_, "", "From `sitectl invite`, or - to read it from stdin")
        ->required();
    add_text(command, "--via", via_, "KEY@HOST:PORT",
             "The sponsor's `contact`, if not as in the token");
  }

  Result<Token> token() const {
    if (!via_) return read_token(token_, std::nullopt);
    const Result<Contact> via = parse_contact(*via_);
    require(via, "--via: ");
    return read_token(token_, *via);
  }

  void add_join() {
    CLI::App& command =
        add("join", "Make a new node of a volume that exists", " - --site lima < token", [this] {
          const NewNode& node = checked_node();
          return token().and_then(
              [&](const Token& given) { return join(directory_, given, node); });
        });
    add_token(command);
    add_node_options(command);
    add_text(command, "--cache-size", node_.settings.cache_size, "SIZE",
             "With a token for a cache: how much file data it keeps (default: 10G)");
  }

  void add_members() {
    const std::string node_help = "A member's name, or the start of its id";
    CLI::App& remove = add("remove", "Take a member out of the volume", " pune",
                           [this] { return commands::remove(directory_, member_, force_); });
    add_text(remove, "NODE", member_, "", node_help)->required();
    remove.add_flag("--force", force_, "Wait for nothing, even if most servers cannot be reached");

    CLI::App& again =
        add("rejoin", "Bring back a removed, restored or damaged node, with its unsent work",
            " - < token", [this] {
              return token().and_then(
                  [&](const Token& given) { return rejoin(directory_, given, delivery_); });
            });
    add_token(again);
    again.add_flag_callback(
        "--no-wait", [this] { delivery_ = Delivery::left_to_daemon; },
        "Leave it to patchfsd to deliver that work");

    CLI::App& dial =
        add("dial", "Tell this node where a member has moved", " oslo 192.0.2.7:7000", [this] {
          require(parse_address(value_));
          return commands::dial(directory_, member_, value_);
        });
    add_text(dial, "NODE", member_, "", node_help)->required();
    add_text(dial, "ADDRESS", value_, "", "HOST:PORT")->required();
  }

  CLI::App& add_json(CLI::App& command) {
    const auto choose = [this] { format_ = commands::Format::json; };
    command.add_flag_callback("--json", choose, "Print JSON, for scripts");
    return command;
  }

  CLI::Option* add_path(CLI::App& command) {
    return add_text(command, "PATH", value_, "", "Inside the mount, or from the volume's root")
        ->required();
  }

  static std::string checked_path(const std::string& path) {
    if (path.empty()) throw WrongUsage("PATH is empty\nGive / for the whole volume.");
    return path;
  }

  void add_reports() {
    add_json(add("status", "Show how the node and its peers are doing", " --watch", [this] {
      return (repeats_ ? commands::watch_status : commands::status)(directory_, format_);
    })).add_flag("--watch", repeats_, "Show it again each second");
    add_json(add("usage", "Count bytes, files and traffic", " --json",
                 [this] { return commands::usage(directory_, format_); }));
    add_path(
        add_json(add("watch", "Print each change to the files, from every site", " inbox --json",
                     [this] {
                       return commands::watch(directory_, value_.empty() ? "/" : value_, format_);
                     })))
        ->required(false);
    add_json(add("conflicts", "List the conflict copies, each with its winner", "",
                 [this] { return commands::conflicts(directory_, format_); }));
    add_json(add("verify", "Check the whole store, and repair it from peers", "",
                 [this] { return commands::verify(directory_, format_); }));
  }

  void add_sync() {
    CLI::App& command = add(
        "sync", "Wait until every server has all that was written here", " --timeout 60", [this] {
          if (!timeout_) return commands::sync(directory_, all_, std::nullopt);
          return commands::sync(directory_, all_, to_duration("--timeout", *timeout_));
        });
    command.add_flag("--all", all_, "Wait for the caches too");
    add_text(command, "--timeout", timeout_, "SECONDS", "Then fail, and name who is missing");
  }

  void add_pins() {
    const auto add_one = [this](const std::string& name, const std::string& summary, auto* act) {
      add_path(add(name, summary, " projects/bridge",
                   [this, act] { return act(directory_, checked_path(value_)); }));
    };
    add_one("pin", "Keep a file or a tree in this cache, and current", commands::pin);
    add_one("unpin", "Let this cache evict it again", commands::unpin);
    add_one("prefetch", "Fetch a file or a tree into this cache once", commands::prefetch);
  }

  void add_locks() {
    add_json(add("locks", "Show who holds or waits for a lock", "",
                 [this] { return commands::locks(directory_, format_); }));
    add_path(add("unlock", "Take a file's lock token from a node that cannot be reached",
                 " shop.db",
                 [this] { return commands::unlock(directory_, checked_path(value_)); }));
  }

  void add_history() {
    CLI::App& snapshot =
        add("snapshot", "Create, delete or list snapshots", " create before-upgrade", [this] {
          if ((value_ == "list") == name_.has_value())
            throw WrongUsage("wrong usage\nGive `create NAME`, `delete NAME` or `list`.");
          if (!name_) return commands::list_snapshots(directory_, format_);
          return (value_ == "create" ? commands::create_snapshot : commands::delete_snapshot)(
              directory_, *name_);
        });
    add_text(snapshot, "ACTION", value_, "", "What to do")
        ->required()
        ->check(CLI::IsMember({"create", "delete", "list"}));
    add_text(add_json(snapshot), "NAME", name_, "", "Its directory in .snapshots");

    add_path(
        add_json(add("log", "Show which site changed or deleted a file, and when", " plan.txt",
                     [this] { return commands::log(directory_, checked_path(value_), format_); })));

    CLI::App& restore =
        add("restore", "Bring back a file or a tree as it was", " projects --at '2h ago'", [this] {
          if (restore_.to) checked_path(*restore_.to);
          return commands::restore(directory_, checked_path(value_), restore_);
        });
    add_path(restore);
    add_text(restore, "--at", restore_.at, "SNAPSHOT|TIME", "Such as 09:30 or '2030-01-15 09:30'")
        ->required();
    add_text(restore, "--to", restore_.to, "PATH", "Where to put it (default: where it was)");
    restore.add_flag("--delete", restore_.deletes, "Also delete what was not there then");
  }

  void add_settings() {
    CLI::App& get = add("get", "Print one setting, or all", " history", [this] {
      if (key_) require(check_setting_key(*key_));
      return commands::get(directory_, key_, format_);
    });
    add_text(add_json(get), "KEY", key_, "", "As for `set`");

    CLI::App& set = add("set", "Change a setting", " history 7d", [this] {
      require(parse_setting(*key_, value_));
      return commands::set(directory_, *key_, value_);
    });
    std::string keys =
        "Of the volume:\n  history, such as 7d\n  max-absence, such as 30d\n  quota, such as "
        "10G\nOf this node:";
    for (const NodeSetting& setting : node_settings())
      keys += fmt::format("\n  {}, such as \"{}\"", setting.key, setting.example);
    add_text(set, "KEY", key_, "", keys)->required();
    add_text(set, "VALUE", value_, "", "Such as 36h or 10G; or none")->required();
  }

  CLI::App app_{"Makes, inspects and controls the nodes of a PatchFS volume.", "sitectl"};
  Action action_;

  std::string directory_;
  NewNode node_;
  std::optional<std::string> name_;
  std::string token_;
  std::optional<std::string> via_;
  commands::Invitee invitee_ = commands::Invitee::server;
  std::string member_;
  bool force_ = false;
  bool all_ = false;
  bool repeats_ = false;
  Delivery delivery_ = Delivery::awaited;
  std::string expires_ = "24h";
  std::optional<std::string> timeout_;
  commands::Format format_ = commands::Format::text;
  std::optional<std::string> key_;
  std::string value_;
  commands::Restore restore_;
};

}  // namespace
}  // namespace patchfs

int main(int argc, char** argv) {
  using namespace patchfs;
  try {
    prepare_process();
    const int exit_code = CommandLine().run(argc, argv);
    if (std::fflush(stdout) == 0 || exit_code != kDone) return exit_code;
    return complain(kFailed, fail_errno("cannot write the output").value().what);
  } catch (const std::exception& error) {
    return complain(kFailed, printable(error.what()));
  }
}
