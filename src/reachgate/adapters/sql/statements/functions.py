"""The functions that free SQL may call: those that compute from their arguments and nothing else.

Any other could read a file, a catalog or a table that the statement does not name, or the state
that another call left on the connection. All dialects share the common ones, and a database that
lacks one reports its usual error. The connection's own database, schema and user can be named too.
"""

import re

_AGGREGATES = """
any_value array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count covar_pop covar_samp
cume_dist dense_rank every first_value group_concat grouping lag last_value lead max median min mode
nth_value ntile percent_rank percentile_cont percentile_disc range_agg rank regr_avgx regr_avgy
regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy row_number std stddev
stddev_pop stddev_samp string_agg sum total var_pop var_samp variance
"""
_NUMBERS = """
abs acos acosh asin asinh atan atan2 atanh bin bit_count cbrt ceil ceiling conv cos cosh cot crc32
degrees div exp floor gcd lcm ln log log10 log2 mod oct pi pow power radians rand random round scale
sign sin sinh sqrt tan tanh to_hex to_number trim_scale trunc truncate width_bucket
"""
_TEXT = """
ascii bit_length bm25 btrim char char_length character_length chr concat concat_ws convert_from
convert_to decode elt encode field find_in_set format from_base64 glob hex highlight initcap insert
instr lcase left length levenshtein like locate lower lpad ltrim md5 mid normalize octet_length ord
overlay phraseto_tsquery plainto_tsquery position printf quote quote_ident quote_literal
quote_nullable regexp_count regexp_instr regexp_like regexp_match regexp_matches regexp_replace
regexp_split_to_array regexp_split_to_table regexp_substr repeat replace reverse right rpad rtrim
setweight sha sha1 sha2 sha224 sha256 sha384 sha512 similarity snippet soundex space split_part
starts_with strcmp string_to_array string_to_table strpos substr substring substring_index to_base64
to_char to_tsquery to_tsvector translate trim ts_headline ts_rank ts_rank_cd ucase unaccent unhex
unicode upper websearch_to_tsquery word_similarity
"""
_TIME = """
adddate addtime age clock_timestamp convert_tz curdate current_date current_time current_timestamp
curtime date date_add date_bin date_format date_part date_sub date_trunc datediff datetime day
dayname dayofmonth dayofweek dayofyear from_days from_unixtime hour isfinite julianday justify_days
justify_hours justify_interval last_day localtime localtimestamp make_date make_interval make_time
make_timestamp make_timestamptz makedate maketime microsecond minute month monthname now period_add
period_diff quarter sec_to_time second statement_timestamp str_to_date strftime subdate subtime
sysdate time time_format time_to_sec timediff timestamp timestampadd timestampdiff timezone to_date
to_days to_seconds to_timestamp transaction_timestamp unix_timestamp unixepoch utc_date utc_time
utc_timestamp week weekday weekofyear year yearweek
"""
_COLLECTIONS = """
array array_append array_cat array_dims array_fill array_length array_lower array_ndims
array_position array_positions array_prepend array_remove array_replace array_to_json
array_to_string array_upper cardinality daterange generate_series generate_subscripts int4range
int8range isempty json jsonb numrange row row_to_json to_json to_jsonb tsrange tstzrange unnest
"""
_JSON = """
agg array array_append array_elements array_elements_text array_insert array_length arrayagg
build_array build_object contains contains_path depth each each_text exists extract extract_path
extract_path_text group_array group_object insert keys length merge_patch merge_preserve object
object_agg object_keys objectagg overlaps patch path_exists path_match path_query path_query_array
path_query_first pretty query quote remove replace search set strip_nulls to_record to_recordset
tree type typeof unquote valid value
"""
_OTHERS = """
all any bin_to_uuid coalesce gen_random_uuid greatest host if ifnull iif inet_aton inet_ntoa isnull
least likely num_nonnulls num_nulls nullif nvl pg_typeof randomblob some sqlite_version typeof
unlikely uuid uuid_to_bin uuidv4 uuidv7 values version zeroblob
"""
_ONLY_IN = {
    "sqlite": """
likelihood match matchinfo offsets percentile sqlite_source_id subtype unistr unistr_quote
json_error_position jsonb_array_insert
""",
    "postgresql": """
current_database current_schema current_schemas current_user getdatabaseencoding session_user
pg_client_encoding pg_column_size pg_input_is_valid pg_size_bytes pg_size_pretty
acosd asind atan2d atand cosd cotd erf erfc factorial gamma lgamma min_scale random_normal sind tand
casefold crc32c get_bit get_byte is_normalized parse_ident set_bit set_byte to_ascii to_bin to_oct
unistr cash_words date_subtract overlaps timeofday uuid_extract_timestamp uuid_extract_version
bpchar bool float4 float8 int2 int4 int8 interval numeric text timestamptz timetz varchar
enum_first enum_last enum_range array_reverse array_sample array_shuffle array_sort trim_array
datemultirange int4multirange int8multirange multirange nummultirange tsmultirange tstzmultirange
lower_inc lower_inf range_intersect_agg range_merge upper_inc upper_inf
json_populate_record json_populate_recordset jsonb_populate_record jsonb_populate_recordset
json_agg_strict jsonb_agg_strict json_object_agg_strict jsonb_object_agg_strict json_scalar
json_object_agg_unique jsonb_object_agg_unique json_serialize jsonb_path_exists_tz jsonb_set_lax
jsonb_path_match_tz jsonb_path_query_array_tz jsonb_path_query_first_tz jsonb_path_query_tz
array_to_tsvector get_current_ts_config json_to_tsvector jsonb_to_tsvector numnode querytree strip
ts_delete ts_filter ts_lexize tsquery_phrase tsvector_to_array
abbrev broadcast family hostmask inet_merge inet_same_family macaddr8_set7bit masklen netmask
network set_masklen area bound_box box center circle diagonal diameter height isclosed isopen line
lseg npoints path pclose point polygon popen radius slope width
xml_is_well_formed xml_is_well_formed_content xml_is_well_formed_document xmlagg xmlcomment
xmlconcat xmltext xpath xpath_exists
""",
    "mysql": """
current_role current_user database schema session_user system_user user charset coercibility
collation add_months format_bytes format_pico_time get_format interval nvl2 crc32c
aes_decrypt aes_encrypt compress random_bytes uncompress uncompressed_length sys_guid is_uuid
export_set extractvalue lengthb make_set natural_sort_key sformat updatexml weight_string
inet6_aton inet6_ntoa is_ipv4 is_ipv4_compat is_ipv4_mapped is_ipv6
column_check column_create column_exists column_json column_list json_array_intersect json_compact
json_detailed json_equals json_loose json_merge json_normalize json_schema_valid
json_schema_validation_report json_storage_size
geometrycollection linestring multilinestring multipoint multipolygon point polygon mbrcontains
mbrcoveredby mbrcovers mbrdisjoint mbrequals mbrintersects mbroverlaps mbrtouches mbrwithin
""",
}
_MYSQL_SPATIAL = """
area asbinary asgeojson astext aswkb aswkt buffer centroid contains convexhull crosses difference
dimension disjoint distance distance_sphere endpoint envelope equals exteriorring geohash geometryn
geometrytype geomfromgeojson geomfromtext geomfromwkb interiorringn intersection intersects isclosed
isempty issimple isvalid latitude length linefromtext longitude makeenvelope numgeometries
numinteriorrings numpoints overlaps pointfromtext pointn polyfromtext simplify srid startpoint
symdifference touches transform union within x y
"""

COMMON_FUNCTIONS = frozenset(
    [
        *(_AGGREGATES + _NUMBERS + _TEXT + _TIME + _COLLECTIONS + _OTHERS).split(),
        *(f"{kind}_{name}" for kind in ("json", "jsonb") for name in _JSON.split()),
    ]
)
SAFE_FUNCTIONS = {dialect: COMMON_FUNCTIONS | {*own.split()} for dialect, own in _ONLY_IN.items()}
SAFE_FUNCTIONS["mysql"] |= {f"st_{name}" for name in _MYSQL_SPATIAL.split()}

SPECIAL_SYNTAX = frozenset(
    """
    CAST CHAR CONVERT EXTRACT GROUP_CONCAT JSON_TABLE MATCH NORMALIZE OVERLAY POSITION STRING_AGG
    SUBSTR SUBSTRING TRIM VALUES
    """.split()  # noqa: SIM905
)
"""Safe functions that are written with keywords between their arguments."""

ROW_FUNCTIONS = re.compile(
    r"(\w+_to|to)_jsonb?|jsonb?_(build|agg)\w*|array_agg|concat|quote_(literal|nullable)|hstore"
    r"|record_(out|send)|hash_record|any\w*_(out|value)|num_(non)?nulls|pg_\w+"
)
"""Built-in functions that show a whole row: PostgreSQL reads `u.to_json` as `to_json(u)`."""
